// Takes back a message that no model has read yet.
import { holdsUnreadMessage, messageIdOf, type RunInbox } from '../api/pending.ts';
import type { Session } from '../records/session.ts';
import type { Change } from './change.ts';
import { cancelled, endRun, WITHDRAWN_CODE } from './end-run.ts';
import { turnUnderWay } from './turn-queue.ts';
import { wake } from './waits.ts';

/** The message must be one that `pendingMessages` lists as withdrawable. */
export function withdrawMessage(change: Change, session: Session, open: RunInbox[], id: string, by: string): void {
  // A run may have ended since the session listed it as open. Its mail is then passed on.
  change.relyOnSession(session);
  for (const { run, inbox } of open) {
    if (holdsUnreadMessage(run) && messageIdOf(run) === id) {
      endRun(change, session, run, cancelled(WITHDRAWN_CODE, `Withdrawn by ${by}.`));
      return;
    }
    const kept = inbox.filter((mail) => mail.kind !== 'message' || mail.sent?.messageId !== id);
    if (kept.length === inbox.length) continue;
    // With a new version of the run, an executor that has read this inbox must read it again before it can commit.
    change.saveRun(run);
    change.add({ type: 'consume', mailbox: run.id, read: inbox, kept });
    change.add({ type: 'pendingChanged', run });
    // A parked run's wake threshold may count the message's weight. It sets a new one when it parks again.
    if (turnUnderWay(run)) wake(change, session, run);
    return;
  }
  const notes = session.notes?.filter(({ sent }) => sent?.messageId !== id);
  change.saveSession(session, { notes: notes?.length ? notes : undefined });
}
