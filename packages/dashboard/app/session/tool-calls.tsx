import type { EntryView, RunStatus, RunSummary } from '@brood/shared';
import { Output } from '../components/code.tsx';
import { Icon } from '../components/icon.tsx';
import { formatInteger, plural, statusName, statusText } from '../data/format.ts';
import { useResource } from '../data/hooks.ts';
import { parseObject } from '../data/json.ts';
import type { LiveSession } from '../data/live-session.ts';
import { sessionLink } from '../data/route.ts';
import { useShownSession } from './context.ts';
import { Fold } from './fold.tsx';
import { MediaList } from './media.tsx';

type ToolResult = Extract<EntryView, { role: 'tool' }>['results'][number];

/** A tool call, with its result once it has one. */
export interface Exchange {
  /** The run that made the call. */
  runId: string;
  name: string;
  arguments: string;
  result?: ToolResult;
}

const PREVIEW_CHARS = 160;
/** More calls than this in one reply are folded together. */
const LISTED_CALLS = 8;
/** The arguments that say most about a call, in order. */
const SUMMARY_ARGUMENTS = ['label', 'taskName', 'task', 'command', 'path', 'pattern', 'url', 'message', 'action'];
/** How `exec` and `process` end the output of a command that did not succeed. To the model that is no error. */
const COMMAND_FAILURE = /(?:^|\n)\[(exit code -?[1-9]\d*|killed|timed out)(?:, and was killed)?\]$/;

interface CallState {
  status: RunStatus;
  /** Absent where the icon says enough. */
  text?: string;
}

function spawnedRunId({ result }: Exchange): string | undefined {
  const runId = result?.name === 'sessions_spawn' && parseObject(result.text)?.runId;
  return typeof runId === 'string' ? runId : undefined;
}

function latestAttempt(live: LiveSession, runId: string): RunSummary | undefined {
  const run = live.runs.value?.get(runId);
  return (run?.retriedBy && latestAttempt(live, run.retriedBy)) || run;
}

/** A spawn has its child's state, and none while that is unknown. */
function stateOf(live: LiveSession, exchange: Exchange, child: RunSummary | undefined): CallState | undefined {
  const { runId, result } = exchange;
  if (child) return { status: child.status, text: statusText(child) };
  if (!result) {
    const run = live.runs.value?.get(runId);
    return run && !run.endedAt ? { status: run.status } : { status: 'cancelled', text: 'no result' };
  }
  if (result.isError) return { status: 'failed', text: 'failed' };
  const failure = ['exec', 'process'].includes(result.name) && COMMAND_FAILURE.exec(result.text)?.[1];
  if (failure) return { status: failure === 'killed' ? 'cancelled' : 'failed', text: failure };
  return spawnedRunId(exchange) ? undefined : { status: 'done' };
}

function ToolCall({ id, exchange }: { id: string; exchange: Exchange }) {
  const live = useShownSession();
  const { name, arguments: args, result } = exchange;
  const childId = spawnedRunId(exchange);
  const known = childId === undefined ? undefined : latestAttempt(live, childId);
  // The stream leaves out the oldest runs.
  const fetched = useResource<RunSummary>(childId && !known ? `/runs/${childId}` : undefined).data;
  const child = known ?? fetched;
  const state = stateOf(live, exchange, child);
  const fields = parseObject(args);
  const preview = SUMMARY_ARGUMENTS.map((field) => fields?.[field]).find((value) => typeof value === 'string');
  const summary = (
    <>
      <code>{name}</code>
      <span class="name">{preview?.slice(0, PREVIEW_CHARS)}</span>
      {result?.media && <span>{plural(result.media.length, 'file')}</span>}
      {state && (
        <span class={`status ${state.status}`}>
          {state.text && <span>{state.text}</span>}
          <Icon name={state.status} label={state.text ? undefined : state.status} />
        </span>
      )}
    </>
  );
  const content = () => (
    <>
      {args && <Output title="Arguments" text={args} />}
      {result ? <Output title="Result" text={result.text} /> : <p class="muted">It has no result.</p>}
      <MediaList media={result?.media?.filter((file) => 'pages' in file)} />
    </>
  );
  const link = child && <a href={sessionLink(child.sessionKey)}>Open</a>;
  return <Fold id={id} summary={summary} link={link} content={content} />;
}

/** How many of a group's calls have not succeeded. */
function Tally({ exchanges }: { exchanges: Exchange[] }) {
  const live = useShownSession();
  const statusOf = (one: Exchange) => stateOf(live, one, latestAttempt(live, spawnedRunId(one) ?? ''))?.status;
  return [...Map.groupBy(exchanges, statusOf)].map(
    ([status, { length }]) =>
      status &&
      status !== 'done' && (
        <span key={status} class={`status ${status}`}>
          {formatInteger(length)} {statusName(status)}
        </span>
      ),
  );
}

/** The calls of one reply, and below them the images that they gave. */
export function ToolCalls({ id, exchanges }: { id: string; exchanges: Exchange[] }) {
  if (exchanges.length === 0) return null;
  const calls = () => exchanges.map((exchange, index) => <ToolCall id={`${id} ${index}`} exchange={exchange} />);
  const summary = (
    <>
      <span class="name">{plural(exchanges.length, 'tool call')}</span>
      <Tally exchanges={exchanges} />
    </>
  );
  return (
    <>
      <div class="folds">
        {exchanges.length > LISTED_CALLS ? <Fold id={id} summary={summary} content={calls} /> : calls()}
      </div>
      <MediaList media={exchanges.flatMap(({ result }) => result?.media ?? []).filter((file) => !('pages' in file))} />
    </>
  );
}
