import {
  abridge,
  badArguments,
  cancelled,
  createdWorktree,
  cut,
  forbidden,
  isEnded,
  isFinal,
  isPaused,
  mayControl,
  type Run,
  refuse,
  runIdentifiers,
  runResult,
  type SessionToolArgs,
  shownStatus,
  shownWait,
  type ToolReply,
} from '@brood/shared';
import { descendsFrom } from '../commands/cancel.ts';
import { completionsFor } from './agents-wait.ts';
import { type Call, DEFAULT_WAIT_SECONDS, type SessionTool, waitFor } from './call.ts';
import { RunTargets } from './run-targets.ts';

const LIST_PAGE = 100;
const RESULT_PAGE_CHARS = 40_000;
const TASK_CHARS = 120;
const ERROR_CHARS = 300;
/** Going by its name, a model may call this tool to start a sub-agent, and take "ok" for success. */
const NONE_LISTED = 'You have no active or recent sub-agents. This tool starts none: sessions_spawn does.';

type Args = SessionToolArgs<'subagents'>;

function snapshot(run: Run) {
  const { state, delivery, spec } = run;
  const wait = shownWait(run);
  return {
    ...runIdentifiers(run),
    task: abridge(spec.task, TASK_CHARS),
    status: shownStatus(run),
    waitingFor: wait?.for,
    waitReason: wait && 'reason' in wait ? abridge(wait.reason, ERROR_CHARS) : undefined,
    outcome: isFinal(run)
      ? { status: state.status, error: 'error' in state ? abridge(state.error, ERROR_CHARS) : undefined }
      : undefined,
    deliveryStatus: delivery.status,
  };
}

const handleOf = ({ runId, target, runIds, action }: Args): string =>
  runId ??
  target ??
  (runIds?.length === 1 ? runIds[0] : undefined) ??
  refuse(badArguments(`runId: is required for ${action}.`));

async function list({ actor }: Call, targets: RunTargets, { offset = 0 }: Args): Promise<ToolReply> {
  const listed = await targets.listed();
  const numbered = listed.map((run, position) => ({ run, index: position + 1 }));
  // A client's list reaches far back, so it starts with the newest.
  const tasks = (actor.session.passive ? numbered.reverse() : numbered)
    .slice(offset, offset + LIST_PAGE)
    .map(({ run, index }) => ({ index, ...snapshot(run) }));
  const nextOffset = offset + LIST_PAGE < listed.length ? offset + LIST_PAGE : undefined;
  const note = listed.length === 0 ? NONE_LISTED : undefined;
  return { result: { status: 'ok', total: listed.length, tasks, nextOffset, note } };
}

async function wait(call: Call, targets: RunTargets, args: Args): Promise<ToolReply> {
  const single = args.runId ?? args.target;
  const handles = args.runIds ?? (single ? [single] : refuse(badArguments('runIds: is required for wait.')));
  const { runs, unknown: unavailable } = await targets.findEach(handles);
  const open = runs.filter((run) => !isFinal(run));
  const completed = args.until === 'all' ? open.length === 0 : open.length < runs.length;
  const needsAttention = open.some(isPaused) || call.interrupted;
  const reason =
    unavailable.length > 0 ? 'unavailable' : completed ? 'completed' : needsAttention ? 'attention' : 'timeout';
  const ids = open.map(({ id }) => id);
  const waiting =
    reason === 'timeout' &&
    waitFor(call, ids, args.until === 'all' ? ids.length : 1, args.timeoutSeconds ?? DEFAULT_WAIT_SECONDS);
  if (waiting) return waiting;
  const shown = runs.slice(0, LIST_PAGE);
  const completions = new Map(completionsFor(call.actor, shown.filter(isFinal)).map((one) => [one.runId, one]));
  return {
    result: {
      status: 'ok',
      reason,
      tasks: shown.map((run) => ({ ...snapshot(run), ...completions.get(run.id) })),
      omitted: runs.length - shown.length || undefined,
      unavailable: unavailable.length > 0 ? unavailable : undefined,
    },
  };
}

async function cancel(call: Call, args: Args): Promise<ToolReply> {
  const { store, canceller } = call;
  const handle = handleOf(args);
  // Only the choice is made once. Thousands of cancels in one commit would be refused for any step that one of them took.
  const { live, ended } = await call.once(async (_, actor) => {
    const named = await new RunTargets(store, actor).findOrRefuse(handle);
    // Descendants stop with the runs above them, and so wake nobody.
    const isDescendant = descendsFrom(named);
    const tops = named.filter((run) => !isDescendant(run));
    if (!tops.every((run) => mayControl(actor.authority.principal, run))) {
      refuse(forbidden('not_controller', "That run is another principal's."));
    }
    const idsOf = (ended: boolean) => tops.filter(({ state }) => isEnded(state) === ended).map(({ id }) => id);
    return { live: idsOf(false), ended: idsOf(true) };
  });
  const outcome = cancelled('cancelled', `Cancelled by ${call.actor.session.key}.`);
  await canceller.cancel(await store.records.runs([...live, ...ended]), outcome);
  // One may have finished first.
  const cancelledIds = (await store.records.runs(live))
    .filter(({ state }) => state.status === 'cancelled')
    .map(({ id }) => id);
  const note =
    cancelledIds.length === 0 ? 'Nothing named was still running. Any live descendants have been stopped.' : undefined;
  return { result: { status: 'ok', total: cancelledIds.length, cancelled: cancelledIds.slice(0, LIST_PAGE), note } };
}

function answerOf(run: Run): string {
  const { result, partialResult, structured } = runResult(run);
  return [result ?? partialResult, JSON.stringify(structured)].filter(Boolean).join('\n');
}

/** For a parent whose commands cannot reach the child's repository, or that has none. */
async function diffOf({ store }: Call, run: Run): Promise<string> {
  const session = await store.records.session(run.spec.sessionKey);
  if (!runResult(run).worktree && !createdWorktree(session)) refuse(badArguments('runId: that run has no worktree.'));
  const { patch, truncated } = await store.files.diff(session);
  return truncated ? `${patch}[The diff is cut here. The rest is on the branch.]` : patch;
}

async function readPage(targets: RunTargets, args: Args, read: (run: Run) => Promise<string>): Promise<ToolReply> {
  const [run, another] = await targets.findOrRefuse(handleOf(args));
  if (!run || another) return refuse(badArguments(`runId: ${args.action} reads one run at a time.`));
  const whole = await read(run);
  const { offset = 0 } = args;
  const text = cut(whole.slice(offset), RESULT_PAGE_CHARS);
  const nextOffset = offset + text.length < whole.length ? offset + text.length : undefined;
  return { result: { ...runIdentifiers(run), status: shownStatus(run), text, totalChars: whole.length, nextOffset } };
}

export const subagents: SessionTool<'subagents'> = (call, args) => {
  const targets = new RunTargets(call.store, call.actor);
  switch (args.action ?? 'list') {
    case 'list':
      return list(call, targets, args);
    case 'wait':
      return wait(call, targets, args);
    case 'cancel':
      return cancel(call, args);
    case 'result':
      return readPage(targets, args, async (run) => answerOf(run));
    case 'diff':
      return readPage(targets, args, (run) => diffOf(call, run));
  }
};
