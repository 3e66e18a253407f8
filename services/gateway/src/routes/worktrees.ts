import { setTimeout as sleep } from 'node:timers/promises';
import {
  createdWorktree,
  invalid,
  LIMITS,
  mayRead,
  notFound,
  type PushReceipt,
  parseOrRefuse,
  type Run,
  refuse,
  type Session,
  treeIdOf,
  type WorktreeDiff,
  type WorktreeView,
  worktreeView,
} from '@brood/shared';
import { askAdmission } from '../admission.ts';
import { currentDiff, DIFF_TIMEOUT_MS } from '../current-diff.ts';
import type { RequestContext, Route } from '../route.ts';
import { pageQuery, readableRun, readableSession, sessionKeyOf } from './lookups.ts';

const POLL_MS = 100;
/** A restore may run a project's set-up. */
const PROVISIONER_TIMEOUT_MS = 15 * 60_000;
const RUNS_PER_PAGE = 1000;

async function viewOf({ store }: RequestContext, session: Session): Promise<WorktreeView> {
  return worktreeView(session.key, session, await store.records.summary(session.lastRunId ?? ''));
}

/** The latest run of each session below a run, in the order in which they were spawned. */
async function runsBelow({ store, principal }: RequestContext, top: Run): Promise<Run[]> {
  // A retry takes over the children of the run that it goes on with, so sessions are compared, not runs.
  const matches = ({ spec }: Run) => spec.ancestors.includes(top.spec.sessionKey);
  const runs: Run[] = [];
  let cursor: string | undefined;
  do {
    const page = await store.indexes.runs(principal, { treeId: treeIdOf(top), limit: RUNS_PER_PAGE, cursor, matches });
    runs.push(...page.items);
    cursor = page.nextCursor;
  } while (cursor);
  runs.sort((a, b) => a.spec.createdAt - b.spec.createdAt || a.spec.order - b.spec.order);
  return [...new Map(runs.map((run) => [run.spec.sessionKey, run])).values()];
}

/**
 * Where a run's work is: in its own worktree, or else in the topmost ones below it. What lies under one of those
 * is for its owner to merge.
 */
async function worktreesOf(ctx: RequestContext, top: Run): Promise<{ isOwn: boolean; worktrees: WorktreeView[] }> {
  const withWorktree = async (run: Run) => {
    const session = await ctx.store.records.session(run.spec.sessionKey);
    // A message from outside starts a run in another tree.
    const last = (session?.worktree && (await ctx.store.records.summary(session.lastRunId ?? ''))) || run;
    const view = worktreeView(run.spec.sessionKey, session, last);
    return session?.worktree || view.branch ? [{ view, ancestors: run.spec.ancestors }] : [];
  };
  const [own] = await withWorktree(top);
  if (own) return { isOwn: true, worktrees: [own.view] };
  const found = (await Promise.all((await runsBelow(ctx, top)).map(withWorktree))).flat();
  const owners = new Set(found.map(({ view }) => view.sessionKey));
  const topmost = found.filter(({ ancestors }) => !ancestors.some((key) => owners.has(key)));
  return { isOwn: false, worktrees: topmost.map(({ view }) => view) };
}

const diffOf = (ctx: RequestContext, session: Session | undefined): Promise<WorktreeDiff> =>
  createdWorktree(session) ? currentDiff(ctx, session) : refuse(notFound('Its worktree'));

/** Several worktrees' patches follow one another, each under a line that `git apply` skips. */
async function diffOfRun(ctx: RequestContext, run: Run): Promise<WorktreeDiff> {
  const { isOwn, worktrees } = await worktreesOf(ctx, run);
  if (isOwn || worktrees.length === 0) {
    return diffOf(ctx, await ctx.store.records.session(run.spec.sessionKey));
  }
  let patch = '';
  let outdated: string | undefined;
  const deadline = ctx.store.now() + DIFF_TIMEOUT_MS;
  for (const { sessionKey, branch, status, diffstat } of worktrees) {
    if (status === 'requested') continue;
    const next = await currentDiff(ctx, await ctx.store.records.session(sessionKey), deadline);
    outdated ??= next.outdated;
    if (next.patch) patch += `# ${branch}\n${next.patch}`;
    else if (diffstat?.files) patch += `# ${branch}: its session was deleted, so read the branch with git\n`;
    if (next.truncated || patch.length > LIMITS.requestBytes) return { patch, truncated: true, outdated };
  }
  return { patch, truncated: false, outdated };
}

/** Reads the session until `outcomeOf` finds that the provisioner has done what it was asked. */
async function awaitProvisioner<T>(ctx: RequestContext, outcomeOf: (session: Session) => T | undefined): Promise<T> {
  const { store, signal } = ctx;
  const deadline = store.now() + PROVISIONER_TIMEOUT_MS;
  while (store.now() < deadline && !signal.aborted) {
    const session = await readableSession(ctx);
    const outcome = outcomeOf(session);
    if (outcome) return outcome;
    if (store.fleet.replicasOf('worktree-provisioner') === 0) break;
    await sleep(POLL_MS);
  }
  return refuse(invalid('unavailable', 'worktree-provisioner has not done it yet. It will when it can.'));
}

async function changeWorktree(ctx: RequestContext, wanted: 'remove' | 'restore'): Promise<WorktreeView> {
  await askAdmission(ctx, { type: 'orderWorktree', sessionKey: sessionKeyOf(ctx), order: wanted });
  const changed = await awaitProvisioner(ctx, (session) => {
    const { order, error } = createdWorktree(session) ?? {};
    if (order) return undefined;
    return error ? refuse(invalid('worktree_failed', error)) : session;
  });
  return viewOf(ctx, changed);
}

async function pushBranch(ctx: RequestContext): Promise<PushReceipt> {
  await askAdmission(ctx, { type: 'pushWorktree', sessionKey: sessionKeyOf(ctx) });
  return awaitProvisioner(ctx, ({ push }) => {
    if (push?.request) return undefined;
    return push?.error ? refuse(invalid('push_failed', push.error)) : (push?.last ?? refuse(notFound('The push')));
  });
}

export const worktreeRoutes: Route[] = [
  {
    method: 'get',
    path: '/v1/worktrees',
    summary: 'List managed worktrees, newest first',
    query: pageQuery,
    async handle(ctx) {
      const { store, principal, request } = ctx;
      const matches = (session: Session) => session.worktree !== undefined && mayRead(principal, session);
      const { items, nextCursor } = await store.indexes.worktrees(principal, {
        ...parseOrRefuse(pageQuery, request.query),
        matches,
      });
      return { worktrees: await Promise.all(items.map((session) => viewOf(ctx, session))), nextCursor };
    },
  },
  {
    method: 'get',
    path: '/v1/runs/:id/worktrees',
    summary: "List the worktrees that hold a run's work: its own, or else the topmost ones below it",
    handle: async (ctx) => ({ worktrees: (await worktreesOf(ctx, await readableRun(ctx))).worktrees }),
  },
  {
    method: 'get',
    path: '/v1/runs/:id/diff',
    summary: "Get the changes in the worktrees that hold a run's work",
    handle: async (ctx) => diffOfRun(ctx, await readableRun(ctx)),
  },
  {
    method: 'get',
    path: '/v1/sessions/:key/worktree/diff',
    summary: "Get the changes in a session's worktree",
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
  {
    method: 'post',
    path: '/v1/sessions/:key/worktree/push',
    summary: "Push the branch of a clone's worktree to where it was cloned from",
    handle: pushBranch,
  },
];
