// Mail that no live run will read: its run has ended, or none asked for it.

import { LIMITS } from '../limits.ts';
import { type Authority, sameAuthority } from '../records/authority.ts';
import type { Mail } from '../records/mail.ts';
import { isRunId, ownAccount, type Run } from '../records/run.ts';
import type { Account } from '../records/run-spec.ts';
import { isEnded } from '../records/run-state.ts';
import type { Session } from '../records/session.ts';
import { cut } from '../text.ts';
import { setDeliveryStatus } from './announcements.ts';
import type { Change } from './change.ts';
import { openRun } from './create.ts';
import { WITHDRAWN_CODE } from './end-run.ts';

export interface DeadLetters {
  mailbox: string;
  inbox: Mail[];
  /** The runs that the mail refers to. */
  mentionedRuns: ReadonlyMap<string, Run>;
  /** The ended run whose mailbox it is, unless it is a session's. */
  recipient?: Run;
  session?: Session;
  /** The session's unfinished runs. */
  openRuns: Run[];
}

function whyUndeliverable({ recipient, session }: DeadLetters, incarnation: string | undefined): string | undefined {
  if (!session) return 'The requester was deleted.';
  if (session.incarnation !== incarnation) return 'The requester was reset.';
  if (!recipient) return undefined;
  const { spec, state, progress } = recipient;
  // Another run would fail in the same way, and forward the mail again without end.
  if (spec.origin === 'results' && state.status === 'failed' && !progress.hasRead)
    return `The requester cannot run. ${state.error}`;
  return isEnded(state) && state.handsOn ? undefined : `The run that asked for it had ended: ${state.status}.`;
}

/** Hands each result to a new run in its session, or records why it cannot be delivered. */
export function forwardMail(change: Change, deadLetters: DeadLetters): void {
  const { mailbox, inbox, mentionedRuns, recipient, session } = deadLetters;
  // Results that are ready together arrive together, in one run that has not started yet.
  const receivers = deadLetters.openRuns.filter(
    ({ spec, progress }) => spec.origin === 'results' && !progress.startedAt,
  );
  const requester =
    recipient?.spec.requester.kind === 'outside' ? recipient.spec.requester : { kind: 'outside' as const };

  function receiverFor(session: Session, authority: Authority, accounts: Account[], priority?: number): Run {
    const fits = ({ spec }: Run) =>
      sameAuthority(spec.authority, authority) && JSON.stringify(spec.requester) === JSON.stringify(requester);
    const found = receivers.find(fits);
    if (found) return found;
    const opened = openRun(change, session, {
      origin: 'results',
      task: '',
      requester,
      authority,
      priority,
      accounts: accounts.length > 0 ? accounts : undefined,
    });
    receivers.push(opened);
    return opened;
  }

  for (const mail of inbox) {
    if (mail.kind === 'message') {
      if (session && recipient?.spec.incarnation === session.incarnation) keepMessage(change, session, recipient, mail);
      continue;
    }
    if (mail.kind === 'progress') continue;
    if (mail.kind === 'tool') {
      if (!mail.detached || !session || !recipient || whyUndeliverable(deadLetters, recipient.spec.incarnation))
        continue;
      const { authority, accounts, priority } = recipient.spec;
      change.add({ type: 'post', mailbox: receiverFor(session, authority, accounts, priority).id, mail });
      continue;
    }
    const child = mentionedRuns.get(mail.runId);
    if (child?.spec.requester.kind !== 'session') continue;
    const error = whyUndeliverable(deadLetters, child.spec.requester.incarnation);
    if (error || !session) {
      if (mail.kind === 'result') setDeliveryStatus(change, child, { status: 'failed', error });
      continue;
    }
    const accounts = child.spec.accounts.filter((account) => account !== ownAccount(child));
    const { authority, priority } = (recipient ?? child).spec;
    const receiver = receiverFor(session, authority, accounts, priority);
    // If it has started meanwhile, it may have ended without this mail.
    change.relyOnRun(receiver);
    change.add({ type: 'post', mailbox: receiver.id, mail });
  }
  change.add({ type: 'consume', mailbox, read: inbox, kept: [] });
  // A retry takes mail from this inbox too. The new version keeps both from taking it, which would drop later mail.
  if (recipient) change.saveRun(recipient);
  // Each result for a session sets the wake threshold again. An erased run keeps its own, for mail that is still to come.
  if (!recipient && !isRunId(mailbox)) change.add({ type: 'clearWakeThreshold', mailbox });
}

/** A steer that came too late becomes a follow-up; after a cancel it waits for whatever turn comes next. A withdrawal stops no other message. */
function keepMessage(change: Change, session: Session, recipient: Run, mail: Extract<Mail, { kind: 'message' }>): void {
  const { text, media, from, authority, sent, hops } = mail;
  if (recipient.state.status !== 'cancelled' || recipient.state.code === WITHDRAWN_CODE) {
    const { accounts, priority } = recipient.spec;
    const inTree = hops === undefined ? undefined : accounts;
    const requester = { kind: 'outside' } as const;
    openRun(change, session, {
      origin: 'message',
      task: text,
      messageId: sent?.messageId,
      media,
      from,
      requester,
      authority,
      priority,
      accounts: inTree,
      progress: { hops },
    });
  } else {
    const note = { text: cut(text, LIMITS.announcedChars), media, from: from ?? authority.principal.id, sent };
    change.saveSession(session, { notes: [...(change.session(session).notes ?? []), note] });
    change.add({ type: 'pendingChanged', run: recipient });
  }
}
