import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { review } from '../approvals/review.tsx';
import { Icon } from '../components/icon.tsx';
import { duration, formatCompact, runTitle, statusText } from '../data/format.ts';
import type { TimedRun } from '../data/live-session.ts';
import { sessionLink } from '../data/route.ts';
import { Delivery } from './delivery.tsx';
import type { Row, RunTrees, Tree } from './run-trees.ts';

/** Rows are of one height, so that only those in view need to be drawn. */
const ROW_PX = matchMedia('(pointer: coarse)').matches ? 40 : 28;
const OVERSCAN_ROWS = 10;
const INDENT_PX = 14;
const NONE: ReadonlySet<string> = new Set();

interface TimeRange {
  from: number;
  to: number;
}

function Bar({ run, range: { from, to } }: { run: TimedRun; range: TimeRange }) {
  const percent = (ms: number) => `${(100 * ms) / Math.max(1, to - from)}%`;
  return (
    <span class="track">
      {run.phases.map(({ status, at }, position) => {
        const until = run.phases[position + 1]?.at ?? run.endedAt ?? to;
        // The work of a run that has ended takes the colour of its outcome.
        const tone = status === 'running' && run.endedAt ? run.status : status;
        const style = { left: percent(at - from), width: percent(Math.max(0, until - at)) };
        return <span class={`phase ${tone}`} style={style} title={`${status} for ${duration(until - at)}`} />;
      })}
      {run.status === 'waiting' && <span class="reason">{statusText(run)}</span>}
    </span>
  );
}

interface TimelineRowProps {
  row: Row;
  index: number;
  range: TimeRange;
  selected: boolean;
  collapsed: boolean;
  onSelect(): void;
  onToggle(): void;
}

function TimelineRow({ row, index, range, selected, collapsed, onSelect, onToggle }: TimelineRowProps) {
  const { run, depth, position, siblings, children } = row;
  return (
    // biome-ignore lint/a11y/useFocusableInteractive lint/a11y/useKeyWithClickEvents: the tree has the focus and the keys
    <div
      id={run.runId}
      class="timeline-row"
      role="treeitem"
      style={{ top: `${index * ROW_PX}px`, height: `${ROW_PX}px` }}
      aria-level={depth + 1}
      aria-posinset={position}
      aria-setsize={siblings}
      aria-selected={selected}
      aria-expanded={children > 0 ? !collapsed : undefined}
      onClick={({ target }) => ((target as Element).closest('.twisty svg') ? onToggle() : onSelect())}
      onDblClick={({ target }) =>
        (target as Element).closest('.twisty, button') || location.assign(sessionLink(run.sessionKey))
      }
    >
      <span class="task" style={{ paddingLeft: `${depth * INDENT_PX}px` }}>
        <span class="twisty">{children > 0 && <Icon name="chevron" />}</span>
        <Icon name={run.status} label={run.status} />
        <span class="name" title={run.task}>
          {runTitle(run)}
        </span>
        {run.waitingFor === 'approval' && (
          <button type="button" class="review" tabIndex={-1} aria-haspopup="dialog" onClick={() => review(run.runId)}>
            Review
          </button>
        )}
      </span>
      <Bar run={run} range={range} />
      <span class="right">{duration((run.endedAt ?? range.to) - run.createdAt)}</span>
      <span class="right optional">{run.usage.totalTokens > 0 ? formatCompact(run.usage.totalTokens) : '–'}</span>
      <Delivery run={run} brief />
    </div>
  );
}

interface TimelineProps {
  runTrees: RunTrees;
  tree: Tree;
  range: TimeRange;
  /** With this, nothing is folded. */
  matches: ((run: TimedRun) => boolean) | undefined;
  selected: TimedRun;
  onSelect(run: TimedRun): void;
}

export function Timeline({ runTrees, tree, range, matches, selected, onSelect }: TimelineProps) {
  const [folded, setFolded] = useState(NONE);
  const collapsed = matches ? NONE : folded;
  const [view, setView] = useState({ first: 0, count: 0 });
  const viewport = useRef<HTMLDivElement>(null);
  const rows = useMemo(
    () => (matches ? runTrees.matchingRows(tree, matches) : runTrees.rows(tree, collapsed)),
    [runTrees, tree, collapsed, matches],
  );
  const at = rows.findIndex(({ run }) => run === selected);

  const measure = () => {
    const { scrollTop = 0, clientHeight = 0 } = viewport.current ?? {};
    setView({ first: Math.floor(scrollTop / ROW_PX), count: Math.ceil(clientHeight / ROW_PX) });
  };
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    if (viewport.current) observer.observe(viewport.current);
    return () => observer.disconnect();
  }, []);
  useEffect(() => {
    viewport.current?.querySelector('[aria-selected=true]')?.scrollIntoView({ block: 'nearest' });
  }, [selected.runId, view.count]);

  const toggle = ({ runId }: TimedRun) => matches || setFolded(folded.symmetricDifference(new Set([runId])));
  const goTo = (index: number) => onSelect(rows[Math.min(Math.max(index, 0), rows.length - 1)]?.run ?? selected);
  const hasChildren = runTrees.childrenOf(selected).length > 0;
  const isCollapsed = collapsed.has(selected.runId);
  const keys: Partial<Record<string, () => void>> = {
    ArrowDown: () => goTo(at + 1),
    ArrowUp: () => goTo(at - 1),
    PageDown: () => goTo(at + view.count),
    PageUp: () => goTo(at - view.count),
    Home: () => goTo(0),
    End: () => goTo(rows.length),
    ArrowRight: () => hasChildren && (isCollapsed ? toggle(selected) : goTo(at + 1)),
    ArrowLeft: () =>
      hasChildren && !isCollapsed && !matches ? toggle(selected) : onSelect(runTrees.parentOf(selected) ?? selected),
    Enter: () => location.assign(sessionLink(selected.sessionKey)),
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (!keys[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]?.();
  };
  const isDrawn = (index: number) =>
    index === at || (index >= view.first - OVERSCAN_ROWS && index <= view.first + view.count + OVERSCAN_ROWS);

  return (
    <div class="timeline">
      <div class="timeline-head" aria-hidden>
        <span>Task</span>
        <span class="axis">
          <span>0</span>
          <span class="optional">{duration((range.to - range.from) / 2)}</span>
          <span>{duration(range.to - range.from)}</span>
        </span>
        <span class="right">Time</span>
        <span class="right optional">Tokens</span>
        <span title="Delivery">
          <Icon name="reply" />
        </span>
      </div>
      {rows.length === 0 && <p class="empty">No task matches.</p>}
      <div
        ref={viewport}
        hidden={rows.length === 0}
        class="scroll"
        role="tree"
        aria-label="Runs"
        aria-activedescendant={at >= 0 ? selected.runId : undefined}
        tabIndex={0}
        onScroll={measure}
        onKeyDown={onKeyDown}
      >
        <div class="timeline-rows" style={{ height: `${rows.length * ROW_PX}px` }}>
          {rows.flatMap((row, index) =>
            isDrawn(index) ? (
              <TimelineRow
                key={row.run.runId}
                row={row}
                index={index}
                range={range}
                selected={index === at}
                collapsed={collapsed.has(row.run.runId)}
                onSelect={() => onSelect(row.run)}
                onToggle={() => toggle(row.run)}
              />
            ) : (
              []
            ),
          )}
        </div>
      </div>
    </div>
  );
}
