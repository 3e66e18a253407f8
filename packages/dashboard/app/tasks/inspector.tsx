import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { Empty, Loading } from '../components/states.tsx';
import { Refusal } from '../data/api.ts';
import { now } from '../data/clock.ts';
import { clockTime, runTitle } from '../data/format.ts';
import type { LiveSession, TimedRun } from '../data/live-session.ts';
import { route, runsLink, sessionLink } from '../data/route.ts';
import { useRunsWithLinked } from './linked-run.ts';
import { RunDetails } from './run-details.tsx';
import { RunTrees, type Tree } from './run-trees.ts';
import { Timeline } from './timeline.tsx';
import { Totals } from './totals.tsx';
import { type Filter, matcherOf, TreeFilter } from './tree-filter.tsx';

const OPTION_CHARS = 60;

interface TreeViewProps {
  sessionKey: string;
  runTrees: RunTrees;
  tree: Tree;
  /** It may lack some runs. */
  truncated: boolean;
  selected: TimedRun;
  onSelect(run: TimedRun): void;
}

function TreeView({ sessionKey, runTrees, tree, truncated, selected, onSelect }: TreeViewProps) {
  const [filter, setFilter] = useState<Filter>({ text: '' });
  const matches = useMemo(() => matcherOf(filter), [filter]);
  const runs = useMemo(() => runTrees.rows(tree).map(({ run }) => run), [runTrees, tree]);
  const from = runs.reduce((least, { createdAt }) => Math.min(least, createdAt), Number.POSITIVE_INFINITY);
  const to = runs.reduce(
    (most, { endedAt, phases }) => Math.max(most, endedAt ?? now.value, phases.at(-1)?.at ?? 0),
    from,
  );
  const shared = { runTrees, onSelect };
  return (
    <>
      <Totals tree={tree} runs={runs} span={to - from} />
      <TreeFilter runs={runs} filter={filter} onChange={setFilter} />
      {truncated && (
        <a class="older" href={runsLink({ treeId: tree.own?.treeId, q: filter.text, ...filter.state?.query })}>
          Older runs may be missing here. Look under Runs
        </a>
      )}
      <Timeline {...shared} tree={tree} range={{ from, to }} matches={matches} selected={selected} />
      <RunDetails {...shared} key={selected.runId} run={selected} sessionKey={sessionKey} />
    </>
  );
}

const treeTitle = ({ own }: Tree): string =>
  own ? `${clockTime(own.createdAt)}  ${runTitle(own).slice(0, OPTION_CHARS)}` : 'Other runs below this session';

/** Moves a selection to a fan-out that begins while the page is open. Without a selection, that is shown anyway. */
function useNewFanOut(runTrees: RunTrees | undefined, shown: Tree | undefined, select: (run?: TimedRun) => void) {
  const latest = runTrees?.latestFanOut();
  const seen = useRef<{ id?: string }>(undefined);
  useEffect(() => {
    if (!runTrees) return;
    const isNew = seen.current && latest && latest.id !== seen.current.id;
    seen.current = { id: latest?.id };
    const isLater = isNew && latest.roots.some(({ createdAt }) => createdAt > (shown?.roots[0]?.createdAt ?? 0));
    if (isLater && !document.querySelector('dialog')) select(latest.own);
  }, [runTrees === undefined, latest?.id]);
}

export function Inspector({ live }: { live: LiveSession }) {
  const runId = route.value.query.get('run');
  const { runs, error, mayLackRuns } = useRunsWithLinked(live, runId);
  const runTrees = useMemo(() => runs && new RunTrees(runs, live.key), [runs, live]);
  const chosen = runs?.get(runId ?? '');
  const tree = runId && !chosen ? undefined : runTrees?.treeOf(chosen);
  const selected = chosen ?? tree?.roots[0];
  const select = (run?: TimedRun) => location.replace(sessionLink(live.key, run?.runId));
  useNewFanOut(runTrees, tree, (run) => chosen && select(run));
  const trees = runTrees?.trees ?? [];

  return (
    <section class="inspector" aria-label="Tasks">
      <div class="inspector-header">
        <h2>Tasks</h2>
        {tree && trees.length > 1 && (
          <select
            aria-label="Run"
            value={tree.id}
            onChange={({ currentTarget }) => select(trees.find(({ id }) => id === currentTarget.value)?.roots[0])}
          >
            {trees.toReversed().map((one) => (
              <option key={one.id} value={one.id}>
                {treeTitle(one)}
              </option>
            ))}
          </select>
        )}
      </div>
      {runTrees && tree && selected ? (
        <TreeView
          key={tree.id}
          sessionKey={live.key}
          runTrees={runTrees}
          tree={tree}
          truncated={mayLackRuns(tree.id)}
          selected={selected}
          onSelect={select}
        />
      ) : error instanceof Refusal ? (
        <Empty title="No such run">
          It may have been deleted, or the link is wrong. <a href={sessionLink(live.key)}>Show the latest run</a>
        </Empty>
      ) : runs && !runId ? (
        <Empty title="No runs">A message starts one. Its sub-agents will appear here.</Empty>
      ) : (
        <Loading error={error} />
      )}
    </section>
  );
}
