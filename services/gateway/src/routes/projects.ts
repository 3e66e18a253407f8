import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { diffFile } from '@brood/service';
import {
  addProjectSchema,
  createdWorktree,
  invalid,
  isAdmin,
  mayRead,
  notFound,
  parseOrRefuse,
  refuse,
  requireScope,
  type Session,
} from '@brood/shared';
import { askAdmission } from '../admission.ts';
import type { RequestContext, Route } from '../route.ts';
import { pageQuery, readableRun, readableSession, sessionKeyOf } from './lookups.ts';

const POLL_MS = 100;
/** A restore may run a project's set-up. */
const WORKTREE_CHANGE_TIMEOUT_MS = 15 * 60_000;

function worktreeView(session: Session) {
  const { key, label, lastRunId, updatedAt, worktree, placement } = session;
  const made = createdWorktree(session);
  const { path, branch, base } = made?.checkout ?? {};
  const profileId = placement?.profileId;
  return {
    sessionKey: key,
    label,
    lastRunId,
    updatedAt,
    status: worktree?.status,
    path,
    branch,
    base,
    snapshot: made?.snapshot,
    profileId,
  };
}

async function diffOf({ dataDir }: RequestContext, session: Session | undefined): Promise<object> {
  const { checkout } = createdWorktree(session) ?? refuse(notFound('Its worktree'));
  const saved = await readFile(diffFile(dataDir, checkout.path), 'utf8').catch((error) =>
    error.code === 'ENOENT' ? undefined : Promise.reject(error),
  );
  return saved === undefined ? { patch: '', truncated: false } : JSON.parse(saved);
}

/** Asks for a worktree to be removed or restored, and answers when the provisioner has done it. */
async function changeWorktree(ctx: RequestContext, wanted: 'remove' | 'restore'): Promise<object> {
  const { store, signal } = ctx;
  await askAdmission(ctx, { type: 'orderWorktree', sessionKey: sessionKeyOf(ctx), order: wanted });
  for (
    const deadline = store.now() + WORKTREE_CHANGE_TIMEOUT_MS;
    store.now() < deadline && !signal.aborted;
    await sleep(POLL_MS)
  ) {
    const [session] = await Promise.all([readableSession(ctx), ctx.store.principals.refuseIfRevoked(ctx.principal.id)]);
    const { order, error } = createdWorktree(session) ?? {};
    if (!order) return error ? refuse(invalid('worktree_failed', error)) : worktreeView(session);
    if (store.fleet.replicasOf('worktree-provisioner') === 0) break;
  }
  return refuse(invalid('unavailable', 'worktree-provisioner has not done it yet. It will when it can.'));
}

export const projectRoutes: Route[] = [
  {
    method: 'get',
    path: '/v1/projects',
    summary: 'List the projects',
    async handle({ store, config, principal }) {
      requireScope(principal, 'operator.sessions.read');
      const projects = await store.records.projects(config);
      return { projects: isAdmin(principal) ? projects : projects.map(({ id, description }) => ({ id, description })) };
    },
  },
  {
    method: 'post',
    path: '/v1/projects',
    summary: 'Register a repository as a project',
    body: addProjectSchema,
    status: 201,
    handle: (ctx) => askAdmission(ctx, { type: 'addProject', body: ctx.request.body }),
  },
  {
    method: 'delete',
    path: '/v1/projects/:name',
    summary: 'Forget a project; its repository is left as it is',
    handle: (ctx) => askAdmission(ctx, { type: 'removeProject', id: ctx.request.params.name ?? '' }),
  },
  {
    method: 'get',
    path: '/v1/worktrees',
    summary: 'List managed worktrees, newest first',
    query: pageQuery,
    async handle({ store, principal, request }) {
      const matches = (session: Session) => session.worktree !== undefined && mayRead(principal, session);
      const { items, nextCursor } = await store.indexes.worktrees(principal, {
        ...parseOrRefuse(pageQuery, request.query),
        matches,
      });
      return { worktrees: items.map(worktreeView), nextCursor };
    },
  },
  {
    method: 'get',
    path: '/v1/runs/:id/diff',
    summary: "Get the changes in a run's worktree, as of its session's last turn",
    async handle(ctx) {
      const { spec } = await readableRun(ctx);
      return diffOf(ctx, await ctx.store.records.session(spec.sessionKey));
    },
  },
  {
    method: 'get',
    path: '/v1/sessions/:key/worktree/diff',
    summary: "Get the changes in a session's worktree, as of its last turn",
    handle: async (ctx) => diffOf(ctx, await readableSession(ctx)),
  },
  {
    method: 'delete',
    path: '/v1/sessions/:key/worktree',
    summary: "Snapshot a session's worktree, and remove it",
    handle: (ctx) => changeWorktree(ctx, 'remove'),
  },
  {
    method: 'post',
    path: '/v1/sessions/:key/worktree/restore',
    summary: "Bring a session's worktree back from its snapshot",
    handle: (ctx) => changeWorktree(ctx, 'restore'),
  },
];
