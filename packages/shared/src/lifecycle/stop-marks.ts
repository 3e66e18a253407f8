// What a stop, an interruption or a failure leaves in the transcript: the text streamed so far, and a mark.
import { SILENT_REPLY } from '../prompt/system.ts';
import type { Run } from '../records/run.ts';
import type { Outcome, RunState } from '../records/run-state.ts';
import type { Session } from '../records/session.ts';
import type { Entry, UserEntry } from '../records/transcript.ts';
import { NO_USAGE } from '../records/usage.ts';
import { abridge } from '../text.ts';
import type { Change } from './change.ts';

/** Enough to tell which request is meant, and why it stopped. The run's record has both in full. */
const QUOTED_TASK_CHARS = 200;
const QUOTED_ERROR_CHARS = 500;

const ENDED_AS = { cancelled: 'was cancelled', failed: 'failed', timeout: 'timed out' };

/** The start of a reply, which only its executor has. */
export interface StreamedText {
  /** The `replyIdOf` its run's state when the call was made. */
  replyId: string | undefined;
  model: string;
  text: string;
  /** What streamed before the text and is no part of it, such as thinking. */
  skipped?: string;
  /** The whole answer so far, if this reply continues one that the output limit cut off. */
  answer?: string;
}

/** Names the reply that a running turn gets next. It changes when a reply is committed, or the executor does. */
export const replyIdOf = (state: RunState): string | undefined =>
  state.status === 'running' ? `${state.since} ${state.turn.modelCalls}` : undefined;

/** Makes the text the run's draft, unless the run has moved on since it was streamed. */
export function keepStreamedText(change: Change, run: Run, streamed: StreamedText | undefined): void {
  const { state, progress } = change.run(run);
  if (streamed?.replyId === undefined || streamed.replyId !== replyIdOf(state)) return;
  const text = streamed.text.trim().toWellFormed();
  if (!text || text === SILENT_REPLY) return;
  const draft = streamed.answer?.trim().toWellFormed() ?? text;
  change.saveRun(run, { progress: { ...progress, draft, cutReply: { model: streamed.model, text } } });
}

function write(change: Change, { transcriptId }: Session, writer: Run, entry: Entry): void {
  change.add({ type: 'append', run: writer, transcriptId, entry });
}

/** Moves the text that was kept from a stream into the transcript. The run must have its session's turn. */
export function appendCutReply(change: Change, session: Session, run: Run): void {
  const { progress } = change.run(run);
  if (!progress.cutReply) return;
  const { model, text } = progress.cutReply;
  change.saveRun(run, { progress: { ...progress, cutReply: undefined } });
  write(change, session, run, {
    role: 'assistant',
    model,
    parts: [{ type: 'text', text }],
    usage: NO_USAGE,
    cutShort: true,
    runId: run.id,
    at: change.now,
  });
}

/** Comes before a message that interrupts a sub-agent, which keeps its run. */
export const INTERRUPTION_MARK: Omit<UserEntry, 'role'> = {
  kind: 'stop',
  context: 'A notice from Brood. Your task stands, unless the next message changes it.',
  text: 'A newer message interrupted this work.',
};

/** Records that a run which had started will not finish. Call it before the run leaves its session's turn. */
export function markStop(
  change: Change,
  session: Session,
  run: Run,
  { status, error }: Exclude<Outcome, { status: 'done' }>,
): void {
  const { turns, pendingMarks = [] } = change.session(session);
  const hasTurn = turns[0]?.runId === run.id;
  // Other runs may have spoken since this one did.
  const isNamed = run.spec.task !== '' && (!hasTurn || run.state.status === 'queued');
  const request = isNamed ? `The request ${JSON.stringify(abridge(run.spec.task, QUOTED_TASK_CHARS))}` : 'This request';
  const mark: Entry = {
    role: 'user',
    kind: 'stop',
    status,
    context: 'A notice from Brood. Do not go on with the request that it speaks of, unless you are asked to.',
    text: `${request} ${ENDED_AS[status]} before it was finished: ${JSON.stringify(abridge(error, QUOTED_ERROR_CHARS))}`,
    runId: run.id,
    at: change.now,
  };
  if (hasTurn) appendCutReply(change, session, run);
  if (hasTurn || turns.length === 0) write(change, session, run, mark);
  else change.saveSession(session, { pendingMarks: [...pendingMarks, mark] });
}

/** Only the run that has the turn may lengthen the transcript, so it writes the others' marks as a turn starts or ends. */
export function appendPendingMarks(change: Change, session: Session, writer: Run): void {
  const { pendingMarks } = change.session(session);
  if (!pendingMarks) return;
  for (const mark of pendingMarks) write(change, session, writer, mark);
  change.saveSession(session, { pendingMarks: undefined });
}
