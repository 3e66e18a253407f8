import {
  type Change,
  callerId,
  forbidden,
  invalid,
  isAdmin,
  mayMessage,
  mayRead,
  notFound,
  type Principal,
  pendingMessages,
  refuse,
  type WithdrawReceipt,
  withdrawMessage,
} from '@brood/shared';
import type { Store } from '@brood/store';

const ABOUT_TO_READ = 'Its run was interrupted, woken or kept going for a message, and is about to read this one.';

export async function withdraw(
  { records }: Store,
  change: Change,
  principal: Principal,
  { sessionKey, messageId }: { sessionKey: string; messageId: string },
): Promise<WithdrawReceipt> {
  const session = await records.session(sessionKey);
  if (!session || !mayRead(principal, session)) return refuse(notFound('The session'));
  const open = await records.openInboxes(session);
  const message =
    pendingMessages(session, open).find((one) => one.messageId === messageId) ??
    refuse(invalid('not_pending', 'That message is not pending. It has been read or withdrawn, or was never sent.'));
  if (!mayMessage(principal, session) || (message.principal !== callerId({ principal }) && !isAdmin(principal)))
    refuse(forbidden('not_controller', 'Only its sender or an admin may withdraw a message.'));
  if (!message.withdrawable) refuse(invalid('not_pending', ABOUT_TO_READ));
  withdrawMessage(change, session, open, messageId, principal.id);
  if (message.mode === 'note') {
    // An event is always about a run, and a note has none of its own.
    const last = await records.summary(session.lastRunId ?? '');
    if (last) change.add({ type: 'pendingChanged', run: last });
  }
  return { messageId, withdrawn: true };
}
