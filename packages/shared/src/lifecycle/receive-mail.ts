// Moves mail from a run's inbox to its transcript. That is one commit, so a result arrives exactly once.
import {
  fitCompletions,
  MIN_LINE_BYTES,
  pauseNoticeText,
  progressNoticeText,
  resultsText,
  toolResultText,
} from '../prompt/results.ts';
import { participantId } from '../records/authority.ts';
import { isPrivate, type Mail, type Mailbox, outstandingResults } from '../records/mail.ts';
import type { Run } from '../records/run.ts';
import type { TurnState } from '../records/run-state.ts';
import type { Session } from '../records/session.ts';
import { toolJobId } from '../records/tool-call.ts';
import type { Entry, UserEntry } from '../records/transcript.ts';
import { BYTES_PER_TOKEN } from '../text.ts';
import { setDeliveryStatus } from './announcements.ts';
import type { Change } from './change.ts';
import { INTERRUPTION_MARK } from './stop-marks.ts';
import { setToolCallRecords } from './tool-calls.ts';
import { append, runningState, updateProgress } from './turn-steps.ts';

/** The most of its context window that a requester is handed at once. */
const WAKE_SHARE = 0.4;

export const wakeBytes = (contextWindow: number): number => Math.floor(contextWindow * WAKE_SHARE * BYTES_PER_TOKEN);

/**
 * How many bytes of results a run may still be handed before its model's next reply. Too little room counts as none,
 * because results that wait one step are not cut so short.
 */
export function roomForResults(run: Run, context: readonly Entry[], contextWindow: number): number {
  const share = wakeBytes(contextWindow);
  let room = share;
  for (const entry of context.slice(context.findLastIndex(({ role }) => role === 'assistant') + 1)) {
    if (entry.role === 'user' && entry.kind === 'results' && entry.runId === run.id)
      room -= Buffer.byteLength(entry.text);
  }
  return room < share / 2 ? 0 : room;
}

const isNotice = (mail: Mail) => mail.kind === 'pause' || mail.kind === 'progress';

function isDue(mail: Mail, session: Session, turn: TurnState): boolean {
  const atStart = turn.modelCalls === 0;
  if (atStart && turn.asked) return true;
  const holdsNotices = session.queueMode === 'followup' || session.queueMode === 'collect';
  // A waiting tool call reads its own result. One that is still here is a detached tool's, or that of a tool the run has since lost.
  const waitsForTurn = mail.kind === 'tool' || (isNotice(mail) && holdsNotices);
  return isPrivate(mail) === (turn.private === true) && (atStart || !waitsForTurn);
}

/** The mail that a turn takes now: results first, in spawn order, and no more of them than could fit. */
function dueMail(inbox: Mail[], session: Session, turn: TurnState, maxBytes: number): Mail[] {
  const due = inbox.filter((mail) => isDue(mail, session, turn));
  const results = due.filter((mail) => mail.kind === 'result').sort((a, b) => a.order - b.order);
  return [...results.slice(0, Math.ceil(maxBytes / MIN_LINE_BYTES)), ...due.filter((mail) => mail.kind !== 'result')];
}

/** The ids of the runs that this mail refers to. */
export const mentionedRunIds = (mail: Mail[]): string[] => mail.flatMap((one) => ('runId' in one ? [one.runId] : []));

/** Takes mail out of a run's inbox, and counts the results among it as delivered. */
export function takeMail(change: Change, run: Run, inbox: Mail[], taken: ReadonlySet<Mail>, results: Run[]): void {
  for (const child of results) setDeliveryStatus(change, child, { status: 'delivered' });
  updateProgress(change, run, { hasRead: true });
  const answered = new Set([...taken].flatMap((mail) => (mail.kind === 'tool' ? mail.callId : [])));
  const keys = Object.keys(change.run(run).progress.calls ?? {}).filter((key) => answered.has(toolJobId(run.id, key)));
  setToolCallRecords(change, run, keys, undefined);
  // Once a child's result is in, a notice of its pause or progress would be untrue.
  const over = new Set(results.map(({ id }) => id));
  const kept = inbox.filter((mail) => !taken.has(mail) && !(isNotice(mail) && over.has(mail.runId)));
  change.add({ type: 'consume', mailbox: run.id, read: inbox, kept });
}

function recordSender(change: Change, run: Run, { authority, hops = 0 }: Extract<Mail, { kind: 'message' }>): void {
  const { participants = [], hops: before = 0 } = change.run(run).progress;
  const known = [run.spec.authority, ...participants].some((one) => participantId(one) === participantId(authority));
  if (!known) updateProgress(change, run, { participants: [...participants, authority] });
  if (hops > before) updateProgress(change, run, { hops });
}

export interface MailBatch extends Mailbox {
  maxBytes: number;
  /** The runs that the due mail refers to. */
  mentionedRuns: ReadonlyMap<string, Run>;
}

/** Moves the mail that is due into the transcript. */
export function receiveMail(change: Change, session: Session, run: Run, post: MailBatch): void {
  const { inbox, maxBytes, mentionedRuns } = post;
  const due = dueMail(inbox, session, runningState(change, run).turn, maxBytes);
  if (due.length === 0) return;
  const { yieldNote } = change.run(run).progress;
  const ready = due.flatMap((mail) => (mail.kind === 'result' && mentionedRuns.get(mail.runId)) || []);
  const lines = fitCompletions(ready, maxBytes);
  const results = ready.slice(0, lines.length);
  const delivered = new Set(results.map(({ id }) => id));

  const entries: Omit<UserEntry, 'role'>[] = [];
  if (due.some((mail) => mail.kind === 'message' && mail.interrupts)) entries.push(INTERRUPTION_MARK);
  if (lines.length > 0) {
    entries.push({
      kind: 'results',
      text: resultsText(lines, outstandingResults(post) - lines.length),
      runIds: [...delivered],
    });
  }
  for (const mail of due) {
    if (mail.kind === 'message') {
      entries.push({ kind: 'message', text: mail.text, media: mail.media, from: mail.from });
      recordSender(change, run, mail);
    }
    if (mail.kind === 'tool') entries.push({ kind: 'notice', text: toolResultText(mail) });
    const child = isNotice(mail) && !delivered.has(mail.runId) && mentionedRuns.get(mail.runId);
    if (child && mail.kind === 'pause')
      entries.push({ kind: 'notice', text: pauseNoticeText(child, mail.acknowledgment) });
    const isLatest = () =>
      due.findLast((other) => other.kind === 'progress' && child && other.runId === child.id) === mail;
    if (child && mail.kind === 'progress' && isLatest())
      entries.push({ kind: 'notice', text: progressNoticeText(child, mail.text) });
  }
  const context = yieldNote && `Your note from when you yielded: ${JSON.stringify(yieldNote)}`;
  for (const [index, entry] of entries.entries()) {
    append(change, session, run, { role: 'user', ...entry, ...(index === 0 && context && { context }) });
  }
  updateProgress(change, run, { yieldNote: undefined });
  if (due.some(({ kind }) => kind === 'message')) {
    updateProgress(change, run, { goesOnForMessage: undefined });
    change.add({ type: 'pendingChanged', run });
  }

  const taken = new Set(due.filter((mail) => mail.kind !== 'result' || delivered.has(mail.runId)));
  takeMail(change, run, inbox, taken, results);
}
