import type { RunView } from '@brood/shared';
import { useMemo } from 'preact/hooks';
import { Stat } from '../components/page.tsx';
import { Empty, Loading } from '../components/states.tsx';
import { now } from '../data/clock.ts';
import { clockTime, dollars, duration, formatCompact, formatInteger, runTitle } from '../data/format.ts';
import { useResource } from '../data/hooks.ts';
import type { LiveSession, TimedRun } from '../data/live-session.ts';
import { route, sessionLink, withQuery } from '../data/route.ts';
import { RunDetails } from './run-details.tsx';
import { RunTrees, type Tree } from './run-trees.ts';
import { Timeline } from './timeline.tsx';

const LEDGER_REFRESH_MS = 1000;
const STATUS_ORDER = ['running', 'waiting', 'queued', 'done', 'failed', 'timeout', 'cancelled'] as const;
const NEARLY_SPENT = 0.8;
const OPTION_CHARS = 60;

interface UsageMeterProps {
  name: string;
  used: number;
  cap: number | undefined;
  format(value: number): string;
}

const UsageMeter = ({ name, used, cap, format }: UsageMeterProps) => (
  <Stat name={name}>
    {format(used)}
    {cap !== undefined && <span class="muted"> of {format(cap)}</span>}
    {cap !== undefined && (
      <span class="meter">
        <span class={used > cap * NEARLY_SPENT ? 'waiting' : 'running'} style={{ width: `${(100 * used) / cap}%` }} />
      </span>
    )}
  </Stat>
);

function Totals({ tree: { own }, runs, span }: { tree: Tree; runs: TimedRun[]; span: number }) {
  // The ledger also counts calls lost in a crash and runs that are not shown, but comes a little later.
  const everyMs = runs.some(({ endedAt }) => !endedAt) ? LEDGER_REFRESH_MS : undefined;
  const ledger = useResource<RunView>(own?.budget && `/runs/${own.runId}`, { everyMs }).data?.treeUsage;
  const used = (field: 'totalTokens' | 'usd') =>
    Math.max(
      ledger?.[field] ?? 0,
      runs.reduce((sum, { usage }) => sum + usage[field], 0),
    );
  const byStatus = Map.groupBy(runs, ({ status }) => status);
  return (
    <div class="totals">
      <dl class="stats">
        <Stat name="Runs">{formatInteger(runs.length)}</Stat>
        <Stat name="Elapsed">{duration(span)}</Stat>
        <UsageMeter name="Tokens" used={used('totalTokens')} cap={own?.budget?.tokens} format={formatCompact} />
        <UsageMeter name="Cost" used={used('usd')} cap={own?.budget?.usd} format={dollars} />
      </dl>
      <p class="keys">
        {STATUS_ORDER.filter((status) => byStatus.has(status)).map((status) => (
          <span key={status} class={`key ${status}`}>
            <b>{formatInteger(byStatus.get(status)?.length ?? 0)}</b> {status === 'timeout' ? 'timed out' : status}
          </span>
        ))}
      </p>
    </div>
  );
}

interface TreeViewProps {
  live: LiveSession;
  runTrees: RunTrees;
  tree: Tree;
  selected: TimedRun;
  onSelect(run: TimedRun): void;
}

function TreeView({ live, runTrees, tree, selected, onSelect }: TreeViewProps) {
  const runs = useMemo(() => runTrees.rows(tree).map(({ run }) => run), [runTrees, tree]);
  const from = runs.reduce((least, { createdAt }) => Math.min(least, createdAt), Number.POSITIVE_INFINITY);
  const to = runs.reduce(
    (most, { endedAt, phases }) => Math.max(most, endedAt ?? now.value, phases.at(-1)?.at ?? 0),
    from,
  );
  return (
    <>
      <Totals tree={tree} runs={runs} span={to - from} />
      <Timeline runTrees={runTrees} tree={tree} range={{ from, to }} selected={selected} onSelect={onSelect} />
      <RunDetails key={selected.runId} run={selected} runTrees={runTrees} sessionKey={live.key} onSelect={onSelect} />
    </>
  );
}

const nameOf = ({ own }: Tree): string =>
  own ? `${clockTime(own.createdAt)}  ${runTitle(own).slice(0, OPTION_CHARS)}` : 'Started from outside';

export function Inspector({ live }: { live: LiveSession }) {
  const runs = live.runs.value;
  const runTrees = useMemo(() => new RunTrees(runs ?? new Map(), live.key), [runs, live]);
  const chosen = runs?.get(route.value.query.get('run') ?? '');
  const tree = runTrees.treeOf(chosen);
  const selected = chosen ?? tree?.roots[0];
  const select = (run: TimedRun | undefined) => location.replace(sessionLink(live.key, run?.runId));
  const older = tree?.own ? { treeId: tree.own.treeId } : {};

  return (
    <section class="inspector" aria-label="Tasks">
      <div class="inspector-header">
        <h2>Tasks</h2>
        {live.truncated.value && <a href={withQuery('#/runs', older)}>Older runs are not shown</a>}
        {runTrees.trees.length > 1 && (
          <select
            aria-label="Run"
            value={tree?.id}
            onChange={({ currentTarget }) =>
              select(runTrees.trees.find(({ id }) => id === currentTarget.value)?.roots[0])
            }
          >
            {runTrees.trees.toReversed().map((one) => (
              <option key={one.id} value={one.id}>
                {nameOf(one)}
              </option>
            ))}
          </select>
        )}
      </div>
      {!runs && <Loading />}
      {runs && !tree && <Empty title="No runs">Send a message to start one. Its sub-agents will appear here.</Empty>}
      {tree && selected && (
        <TreeView key={tree.id} live={live} runTrees={runTrees} tree={tree} selected={selected} onSelect={select} />
      )}
    </section>
  );
}
