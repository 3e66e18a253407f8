// Where a message to a session goes: into a run that is under way, or into a run of its own.

import { LIMITS } from '../limits.ts';
import { isGuest } from '../policy/access.ts';
import { callerId } from '../records/authority.ts';
import type { Mail } from '../records/mail.ts';
import { isPaused, type Run } from '../records/run.ts';
import type { QueueMode, Session } from '../records/session.ts';
import { forbidden, invalid, refuse } from '../refusal.ts';
import { settleApprovals } from './approvals.ts';
import type { Change } from './change.ts';
import { openRun, type RunDraft } from './create.ts';
import { cancelled, endRun } from './end-run.ts';
import { appendCutReply, keepStreamedText, type StreamedText } from './stop-marks.ts';
import { turnUnderWay } from './turn-queue.ts';
import { handOver } from './turn-steps.ts';
import { goOnForMessage, wakeIfDecided } from './waits.ts';

/** `steer` does what fits; `steerOnly` and `resumeOnly` refuse a target that they do not fit. */
export type SendMode = QueueMode | 'steerOnly' | 'resumeOnly';

/** A message, as the run that it would start. */
export type Message = Omit<RunDraft, 'origin'>;

export interface Recipient {
  session: Session;
  /** Its unfinished runs, oldest first, with how many messages each has not read. */
  open: { run: Run; unread: number }[];
  /** By run id, the text that an interruption would cut short. */
  streamed?: ReadonlyMap<string, StreamedText>;
}

export interface SendResult {
  run: Run;
  messageId: string;
  disposition: 'started' | 'queued' | 'steered' | 'resumed' | 'collected' | 'interrupted';
}

const sameTools = ({ spec }: Run, { authority }: Message): boolean =>
  JSON.stringify(spec.authority.restrictions) === JSON.stringify(authority.restrictions);

/** A message joins no run that has tools or scopes its sender lacks, nor a private turn, whose reply nobody would see. */
function mayJoin(run: Run, message: Message): boolean {
  if (isGuest(message.authority.principal) && !isGuest(run.spec.authority.principal)) return false;
  const permitted = message.authority.restrictions === undefined || sameTools(run, message);
  return permitted && !(run.spec.kind === 'root' && turnUnderWay(run)?.private);
}

/** A sender that says where the answer goes, how it is made or what it may cost gets a run of its own. */
const needsOwnRun = ({ settings, budget, requester }: Message): boolean =>
  settings !== undefined || budget !== undefined || (requester.kind === 'outside' && requester.deliverTo !== undefined);

function refuseIfOneShot({ collector, passive }: Session): void {
  // A message would start a run in the client's folder that nobody there asked for.
  if (passive) refuse(invalid('one_shot', "An MCP client's session takes no messages."));
  if (collector) refuse(invalid('one_shot', 'A collector runs once and takes no messages.'));
}

/** Returns the message's id. */
function join(change: Change, { session, open }: Recipient, run: Run, message: Message, interrupts?: true): string {
  if ((open.find((one) => one.run === run)?.unread ?? 0) >= LIMITS.unreadMessages) {
    refuse(
      forbidden(
        'queue_full',
        `That run has ${LIMITS.unreadMessages} unread messages, or fewer long ones. Wait until it has read them.`,
      ),
    );
  }
  const { task: text, media, from, authority, progress } = message;
  change.relyOnRun(run);
  const countsAs =
    text.length > LIMITS.unreadMessageChars ? Math.ceil(text.length / LIMITS.unreadMessageChars) : undefined;
  const sent = { messageId: change.newId(), principal: callerId(authority), at: change.now };
  const mail: Mail = {
    kind: 'message',
    text,
    media,
    from,
    authority,
    sent,
    hops: progress?.hops,
    interrupts,
    countsAs,
  };
  change.add({ type: 'post', mailbox: run.id, mail });
  // A message may well be the answer to a question, but says nothing certain about a call, which goes on waiting.
  const superseded = { status: 'withdrawn', message: 'A message came instead of an answer.' } as const;
  const questions = settleApprovals(change, run, superseded, ({ request }) => request.kind === 'question');
  const startsTurn = isPaused(run) || (run.state.status === 'waiting' && run.state.wait.for === 'results');
  if (interrupts || startsTurn || questions.length > 0) goOnForMessage(change, run);
  else change.add({ type: 'pendingChanged', run });
  wakeIfDecided(change, session, run);
  return sent.messageId;
}

function start(change: Change, session: Session, message: Message): SendResult {
  if (change.session(session).open.length >= LIMITS.openRunsPerSession) {
    refuse(
      forbidden('queue_full', `That session has ${LIMITS.openRunsPerSession} unfinished runs. Wait for some to end.`),
    );
  }
  const run = openRun(change, session, { ...message, origin: 'message' });
  const disposition = change.session(session).turns[0]?.runId === run.id ? 'started' : 'queued';
  return { run, messageId: run.id, disposition };
}

/** A root run is replaced by the message's own. A child keeps its task and requester, and drops only what it was doing. */
function interrupt(change: Change, to: Recipient, active: Run, message: Message): SendResult {
  keepStreamedText(change, active, to.streamed?.get(active.id));
  if (active.spec.kind === 'child') {
    const isRunning = active.state.status === 'running';
    const withdrawn = { status: 'withdrawn', message: 'A newer message interrupted the work.' } as const;
    if (settleApprovals(change, active, withdrawn).length > 0) goOnForMessage(change, active);
    // The stop mark is written with the message, since tool calls may have to be answered first.
    const messageId = join(change, to, active, message, isRunning || undefined);
    if (isRunning) {
      appendCutReply(change, to.session, active);
      handOver(change, to.session, active, { cutShort: true });
    }
    return { run: active, messageId, disposition: 'interrupted' };
  }
  const started = start(change, to.session, { ...message, next: true });
  endRun(change, to.session, active, cancelled('interrupted', 'A newer message replaced it.'));
  return { ...started, disposition: 'interrupted' };
}

export function sendMessage(change: Change, to: Recipient, message: Message, mode: SendMode): SendResult {
  const { session } = to;
  refuseIfOneShot(session);
  change.relyOnSession(session);
  const runs = to.open.map(({ run }) => run);
  const inTurn = runs.find(({ id }) => id === session.turns[0]?.runId);
  const joinable = needsOwnRun(message) ? [] : runs.filter((run) => mayJoin(run, message));
  const joined = (run: Run, disposition: SendResult['disposition']): SendResult => ({
    run,
    messageId: join(change, to, run, message),
    disposition,
  });

  if (mode === 'interrupt' && inTurn && (inTurn.spec.kind === 'root' || joinable.includes(inTurn))) {
    return interrupt(change, to, inTurn, message);
  }
  if (mode === 'followup') return start(change, session, message);

  const paused = joinable.find(isPaused);
  if (paused && mode !== 'steerOnly') return joined(paused, 'resumed');
  if (mode === 'resumeOnly') refuse(invalid('not_paused', 'That session has no paused run. Leave `mode` out.'));

  if (mode === 'collect') {
    const gathering = joinable.find(
      (run) => run.spec.collecting && run.progress.startedAt === undefined && sameTools(run, message),
    );
    return gathering ? joined(gathering, 'collected') : start(change, session, { ...message, collecting: true });
  }

  // A waiting root run is left to wait: the message is answered at once, by a run of its own.
  const steerable = (run: Run) => !isPaused(run) && (run.spec.kind === 'child' || mode === 'steerOnly');
  const active = inTurn ? joinable.find((run) => run === inTurn) : joinable.find(steerable);
  if (active) return joined(active, 'steered');
  if (mode === 'steerOnly')
    refuse(invalid('target_idle', 'That session has no active run to steer. Leave `mode` out.'));
  return start(change, session, message);
}

/** Leaves context for the session's next turn, and wakes nothing. */
export function leaveNote(change: Change, session: Session, text: string, from: string): void {
  const { notes = [] } = session;
  refuseIfOneShot(session);
  if (text.length > LIMITS.announcedChars) {
    refuse(invalid('too_large', `message: a notification holds at most ${LIMITS.announcedChars} characters.`));
  }
  if (notes.length >= LIMITS.notesPerSession) {
    refuse(forbidden('queue_full', `That session has ${LIMITS.notesPerSession} unread notifications.`));
  }
  change.saveSession(session, { notes: [...notes, { text, from }] });
}
