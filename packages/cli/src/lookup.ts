// Finding runs and sessions by what a person types.
import type { Brood, RunQuery, RunSummary, RunView, WorktreeView } from '@brood/client';
import type { SessionView } from '@brood/shared';

const FULL_ID_CHARS = 36;
/** Fewer would let a typo cancel someone's run. */
const MIN_PREFIX_CHARS = 4;
/** How far back a prefix is looked for. There is no index by id, so this bounds the reading. */
const SEARCHED_RUNS = 3000;
/** The most that the gateway gives at once. */
export const MAX_PAGE = 1000;
const CANDIDATES_SHOWN = 5;

export const sessionPath = (key: string) => `/v1/sessions/${encodeURIComponent(key)}` as const;
export const isSessionKey = (target: string): boolean => target.startsWith('agent:');

/** Up to `maxCount` of them, newest first. */
export async function listWorktrees(brood: Brood, maxCount: number): Promise<WorktreeView[]> {
  const worktrees: WorktreeView[] = [];
  let cursor: string | undefined;
  do {
    const query = { cursor, limit: Math.min(maxCount - worktrees.length, MAX_PAGE) };
    const page = await brood.request<{ worktrees: WorktreeView[]; nextCursor?: string }>('GET', '/v1/worktrees', {
      query,
    });
    worktrees.push(...page.worktrees);
    cursor = page.nextCursor;
  } while (cursor && worktrees.length < maxCount);
  return worktrees;
}

export async function listRuns(brood: Brood, limit: number, query: RunQuery = {}): Promise<RunSummary[]> {
  const runs: RunSummary[] = [];
  for await (const run of brood.runs({ ...query, limit })) runs.push(run);
  return runs;
}

/** A target is a run's id or the start of one, `last` for the newest top-level run, or a session's key for its latest. */
export async function runIdOf(brood: Brood, target: string): Promise<string> {
  if (isSessionKey(target)) {
    const { activeRunIds, lastRunId } = await brood.request<SessionView>('GET', sessionPath(target));
    return activeRunIds[0] ?? lastRunId ?? fail(`the session ${target} has had no run`);
  }
  const prefix = target.toLowerCase();
  if (prefix.length === FULL_ID_CHARS) return prefix;
  if (prefix === 'last') {
    const [newest] = await listRuns(brood, 1);
    return (await latestAttempt(brood, newest?.treeId ?? fail('there are no runs yet'))).runId;
  }
  if (prefix.length < MIN_PREFIX_CHARS) fail(`give at least ${MIN_PREFIX_CHARS} characters of the run's id`);

  const recent = await listRuns(brood, SEARCHED_RUNS);
  const ids = recent.map(({ runId }) => runId).filter((runId) => runId.startsWith(prefix));
  if (ids.length > 1) fail(`${ids.length} runs start with "${target}": ${ids.slice(0, CANDIDATES_SHOWN).join(', ')}`);
  const advice = recent.length < SEARCHED_RUNS ? 'see `brood ls`' : 'an older one needs its whole id';
  return ids[0] ?? fail(`no recent run's id starts with "${target}": ${advice}`);
}

export async function runOf(brood: Brood, target: string): Promise<RunView> {
  return brood.getRun(await runIdOf(brood, target));
}

/** The run, or if it has been retried, its latest retry. */
export async function latestAttempt(brood: Brood, runId: string): Promise<RunView> {
  const run = await runOf(brood, runId);
  return run.retriedBy ? latestAttempt(brood, run.retriedBy) : run;
}

export async function sessionKeyOf(brood: Brood, target: string): Promise<string> {
  return isSessionKey(target) ? target : (await runOf(brood, target)).sessionKey;
}

function fail(message: string): never {
  throw new Error(message);
}
