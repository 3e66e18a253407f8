// A session's events begin with its latest runs only, and a link may name any run.
import type { RunSummary } from '@brood/shared';
import { useEffect, useMemo, useRef } from 'preact/hooks';
import { Refusal, read } from '../data/api.ts';
import { useResource } from '../data/hooks.ts';
import { readList } from '../data/lists.ts';
import type { LiveSession, TimedRun } from '../data/live-session.ts';
import { sessionLink } from '../data/route.ts';

/** As many as the events give of a tree that has ended. */
const MAX_TREE_RUNS = 2000;

interface LinkedRun {
  run: RunSummary;
  /** The session's own run that it is below, with all below that. There are none if it belongs to another session. */
  tree: TimedRun[];
  truncated: boolean;
}

/** A list does not say when a run waited. */
function withPhases(run: RunSummary): TimedRun {
  const phases: TimedRun['phases'] = [{ status: 'queued', at: run.createdAt }];
  return { ...run, phases: run.startedAt ? [...phases, { status: 'running', at: run.startedAt }] : phases };
}

/** There is none if it has been deleted. */
const readParent = (runId: string): Promise<RunSummary | undefined> =>
  read<RunSummary>(`/runs/${runId}`).catch((error) => (error instanceof Refusal ? undefined : Promise.reject(error)));

async function readLinkedRun(path: string, sessionKey: string): Promise<LinkedRun> {
  const run = await read<RunSummary>(path);
  const { items, nextCursor } = await readList<RunSummary>('runs', { treeId: run.treeId }, { wanted: MAX_TREE_RUNS });
  const known = new Map([...items.toReversed(), run].map((one) => [one.runId, one]));
  let top = run;
  while (top.sessionKey !== sessionKey && top.parentRunId) {
    const parent = known.get(top.parentRunId) ?? (await readParent(top.parentRunId));
    if (!parent) break;
    known.set(parent.runId, parent);
    top = parent;
  }
  const children = Map.groupBy(known.values(), ({ parentRunId }) => parentRunId);
  const tree = top.sessionKey === sessionKey || top.requesterSessionKey === sessionKey ? [top] : [];
  for (const { runId } of tree) tree.push(...(children.get(runId) ?? []));
  return { run, tree: tree.map(withPhases), truncated: nextCursor !== undefined };
}

/** Whether these have the run, and all above it up to the session's own. */
function haveWithParents(runs: ReadonlyMap<string, TimedRun>, runId: string, sessionKey: string): boolean {
  const run = runs.get(runId);
  if (!run) return false;
  return run.sessionKey === sessionKey || !run.parentRunId || haveWithParents(runs, run.parentRunId, sessionKey);
}

/** The session's latest runs, and with them the tree of the run that the address names, if that is older. */
export function useRunsWithLinked(live: LiveSession, runId: string | null) {
  const latest = live.runs.value;
  // It stays while the selection moves within it.
  const older = useRef<{ runs: Map<string, TimedRun>; truncated: boolean }>(undefined);
  const isMissing = runId && latest && !haveWithParents(latest, runId, live.key) && !older.current?.runs.has(runId);
  const { data: linked, error } = useResource(isMissing ? `/runs/${encodeURIComponent(runId)}` : undefined, {
    reader: (path) => readLinkedRun(path, live.key),
  });
  if (linked?.tree.length)
    older.current = { runs: new Map(linked.tree.map((run) => [run.runId, run])), truncated: linked.truncated };
  useEffect(() => {
    if (linked?.tree.length === 0 && !latest?.has(linked.run.runId))
      location.replace(sessionLink(linked.run.sessionKey, linked.run.runId));
  }, [linked]);
  const runs = useMemo(
    () => (latest && older.current ? new Map([...older.current.runs, ...latest]) : latest),
    [latest, older.current],
  );
  const mayLackRuns = (topRunId: string) =>
    older.current?.runs.has(topRunId) ? older.current.truncated : live.truncated.value;
  return { runs, error, mayLackRuns };
}
