import type { RunSummary } from '@brood/shared';
import { SearchBox } from '../components/search-box.tsx';
import { formatInteger, statusName } from '../data/format.ts';
import type { Query } from '../data/route.ts';
import { isStuck } from '../data/run-actions.ts';

interface State {
  name: string;
  tone: string;
  has(run: RunSummary): boolean;
  /** The nearest filter of the Runs page. */
  query: Query;
}

const isPaused = ({ waitingFor }: RunSummary) => waitingFor === 'message';
const isAsking = ({ waitingFor }: RunSummary) => waitingFor === 'approval';

const ofStatus = (status: RunSummary['status'], name = statusName(status)): State => ({
  name,
  tone: status,
  has: (run) => run.status === status && !isPaused(run) && !isAsking(run),
  query: { status },
});

const STATES: State[] = [
  ofStatus('running'),
  ofStatus('waiting'),
  { ...ofStatus('waiting', 'asking'), has: isAsking },
  { ...ofStatus('waiting', 'paused'), has: isPaused },
  ofStatus('queued'),
  ofStatus('done'),
  ofStatus('failed'),
  ofStatus('timeout'),
  ofStatus('cancelled'),
  { name: 'stuck', tone: 'failed', has: isStuck, query: { deliveryStatus: 'stuck' } },
];

export interface Filter {
  state?: State;
  text: string;
}

/** There is none if the filter is empty. */
export function matcherOf({ state, text }: Filter): ((run: RunSummary) => boolean) | undefined {
  if (!state && !text) return undefined;
  const pieces = text.toLowerCase().split(/\s+/);
  return (run) => {
    const own = [run.label, run.taskName, run.task, run.error, run.runId].join('\n').toLowerCase();
    return (state?.has(run) ?? true) && pieces.every((piece) => own.includes(piece));
  };
}

/** In a smaller tree every row is in view. */
const SEARCH_FROM_RUNS = 12;

interface TreeFilterProps {
  runs: RunSummary[];
  filter: Filter;
  onChange(filter: Filter): void;
}

export function TreeFilter({ runs, filter, onChange }: TreeFilterProps) {
  const counted = STATES.map((state) => ({ state, count: runs.filter(state.has).length }));
  return (
    <div class="tree-filter">
      <fieldset class="keys" aria-label="Show only">
        {counted
          .filter(({ state, count }) => count > 0 || state === filter.state)
          .map(({ state, count }) => (
            <button
              key={state.name}
              type="button"
              class={`key ${state.tone}`}
              aria-pressed={state === filter.state}
              onClick={() => onChange({ ...filter, state: state === filter.state ? undefined : state })}
            >
              <b>{formatInteger(count)}</b> {state.name}
            </button>
          ))}
      </fieldset>
      {runs.length >= SEARCH_FROM_RUNS && (
        <SearchBox label="Find a task" value={filter.text} onSearch={(text) => onChange({ ...filter, text })} />
      )}
    </div>
  );
}
