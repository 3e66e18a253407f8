import {
  type ActivityView,
  type FleetView,
  grantedAgents,
  hasOwnWorkspace,
  isAdmin,
  parseOrRefuse,
  requireScope,
  type SelfView,
} from '@brood/shared';
import { z } from 'zod';
import { readActivity } from '../activity.ts';
import { checkFleet, memberViews, reloadFleet } from '../fleet-view.ts';
import { grantBoardAccess } from '../queue-board/access.ts';
import type { Route } from '../route.ts';

const MAX_MINUTES = 7 * 24 * 60;

const activityQuery = z.strictObject({ minutes: z.coerce.number().int().min(1).max(MAX_MINUTES).default(15) });

export const fleetRoutes: Route[] = [
  {
    method: 'get',
    path: '/v1/me',
    summary: "Read the token's principal, and the agents that it may use",
    handle: async ({ store, config, principal }): Promise<SelfView> => ({
      id: principal.id,
      scopes: principal.scopes,
      agents: grantedAgents(config, principal),
      workspace: hasOwnWorkspace(principal) ? 'own' : 'shared',
      ...(isAdmin(principal) && {
        workspaces: Object.fromEntries([...config.agents].map(([id, { workspace }]) => [id, workspace])),
      }),
      now: store.now(),
    }),
  },
  {
    method: 'get',
    path: '/v1/fleet',
    summary:
      'Count the unfinished runs, and list the live processes, how much work is ready for each service, and the models that are held back',
    async handle({ store, principal }): Promise<FleetView> {
      requireScope(principal, 'operator.admin');
      const { fleet } = store;
      const [runs, blocked, providers] = await Promise.all([
        store.counts.unfinished(),
        store.needs.blocked(),
        store.providers.statuses(),
      ]);
      return { now: fleet.now(), runs, members: memberViews(store), depths: fleet.depths, blocked, providers };
    },
  },
  {
    method: 'get',
    path: '/v1/fleet/checks',
    summary: 'Have every process check its own providers, workspaces, sandbox and git',
    handle({ store, principal }) {
      requireScope(principal, 'operator.admin');
      return checkFleet(store);
    },
  },
  {
    method: 'post',
    path: '/v1/fleet/reload',
    summary: 'Have every process read its configuration file again',
    handle({ store, principal }) {
      requireScope(principal, 'operator.admin');
      return reloadFleet(store);
    },
  },
  {
    method: 'get',
    path: '/v1/fleet/activity',
    summary: 'Read throughput and latency, by when runs ended',
    query: activityQuery,
    async handle({ store, principal, request }): Promise<ActivityView> {
      requireScope(principal, 'operator.admin');
      return readActivity(store, parseOrRefuse(activityQuery, request.query).minutes * 60_000);
    },
  },
  {
    method: 'post',
    path: '/v1/fleet/board',
    summary: 'Get the cookie with which a browser may open Bull Board',
    handle: grantBoardAccess,
  },
];
