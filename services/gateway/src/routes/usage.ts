import { dayOf, hasScope, parseOrRefuse, requireScope, usageQuerySchema, usageReport } from '@brood/shared';
import type { Route } from '../route.ts';

export const usageRoutes: Route[] = [
  {
    method: 'get',
    path: '/v1/usage',
    summary: 'Sum usage by principal, agent, model and day',
    query: usageQuerySchema,
    async handle({ store, principal: caller, request }) {
      const { groupBy = [], principal, agentId, model, since, until } = parseOrRefuse(usageQuerySchema, request.query);
      requireScope(caller, (principal ?? caller.id) === caller.id ? 'operator.sessions.read' : 'operator.read');
      const sums = await store.usage.read({
        groupBy,
        principal: hasScope(caller, 'operator.read') ? principal : caller.id,
        agent: agentId,
        model,
        firstDay: since === undefined ? undefined : dayOf(since),
        lastDay: until === undefined ? undefined : dayOf(until - 1),
      });
      return usageReport(sums);
    },
  },
];
