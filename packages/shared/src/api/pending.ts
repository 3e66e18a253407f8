// Messages that a session has accepted, and that no model has read yet.
import { callerId } from '../records/authority.ts';
import type { Mail } from '../records/mail.ts';
import type { Media } from '../records/media.ts';
import type { Run } from '../records/run.ts';
import { isEnded } from '../records/run-state.ts';
import type { Session } from '../records/session.ts';
import { cut } from '../text.ts';

/** A session can hold hundreds of messages of megabytes each. */
const LISTED_CHARS = 4000;

export const PENDING_MODES = ['steer', 'followup', 'note'] as const;

export interface PendingMessage {
  messageId: string;
  /** A `steer` joins a run, and a `followup` starts one. A `note` is a steer whose run was cancelled, and waits for the next turn. */
  mode: (typeof PENDING_MODES)[number];
  /** The run that will read it. A note has none. */
  runId?: string;
  text: string;
  /** `text` is only its beginning. */
  truncated?: true;
  media?: Media[];
  from?: string;
  principal: string;
  at: number;
  /** False once its run has been interrupted, woken or kept going for a message. */
  withdrawable: boolean;
}

export interface WithdrawReceipt {
  messageId: string;
  withdrawn: true;
}

/** One of a session's unfinished runs, and its unread mail. */
export interface RunInbox {
  run: Run;
  inbox: Mail[];
}

/** The run was admitted for a message that is not in the transcript yet. */
export const holdsUnreadMessage = ({ spec, state, progress }: Run): boolean =>
  spec.origin === 'message' && !spec.continues && progress.startedAt === undefined && !isEnded(state);

export const messageIdOf = ({ id, spec }: Run): string => spec.messageId ?? id;

function listed(text: string, isCut = false): Pick<PendingMessage, 'text' | 'truncated'> {
  return { text: cut(text, LISTED_CHARS), truncated: isCut || text.length > LISTED_CHARS || undefined };
}

function* messagesFor({ run, inbox }: RunInbox): Generator<PendingMessage> {
  const { id: runId, spec, progress } = run;
  if (holdsUnreadMessage(run)) {
    const { task, taskIsCut, media, from, authority, createdAt: at } = spec;
    const sent = { messageId: messageIdOf(run), principal: callerId(authority), at };
    yield { ...sent, mode: 'followup', runId, ...listed(task, taskIsCut), media, from, withdrawable: true };
  }
  for (const mail of inbox) {
    if (mail.kind !== 'message' || !mail.sent) continue;
    const { sent, text, media, from } = mail;
    const mode = progress.startedAt === undefined ? 'followup' : 'steer';
    yield { ...sent, mode, runId, ...listed(text), media, from, withdrawable: !progress.goesOnForMessage };
  }
}

/** In the order in which they will be read. */
export function pendingMessages({ notes = [], turns }: Session, open: RunInbox[]): PendingMessage[] {
  const kept = notes.flatMap(({ sent, text, media, from }): PendingMessage | [] =>
    sent ? { ...sent, mode: 'note', ...listed(text), media, from, withdrawable: true } : [],
  );
  const position = ({ run }: RunInbox) => turns.findIndex(({ runId }) => runId === run.id);
  const ofRuns = open.toSorted((a, b) => position(a) - position(b)).flatMap((one) => [...messagesFor(one)]);
  const { steer = [], followup = [] } = Object.groupBy(ofRuns, ({ mode }) => mode);
  return [...steer, ...kept, ...followup];
}
