import { type Change, forwardMail, isEnded, mentionedRunIds, type Run, reviewWait, wakeToProbe } from '@brood/shared';
import type { Claim, Store } from '@brood/store';

async function forward({ records }: Store, change: Change, mailbox: string, recipient: Run | undefined): Promise<void> {
  const [inbox, session] = await Promise.all([
    records.inbox(mailbox),
    records.session(recipient?.spec.sessionKey ?? mailbox),
  ]);
  if (inbox.length === 0) return;
  const [mentionedRuns, openRuns] = await Promise.all([
    records.runsById(mentionedRunIds(inbox)),
    records.runs(session?.open ?? []),
  ]);
  if (session) change.relyOnSession(session);
  forwardMail(change, { mailbox, inbox, mentionedRuns, recipient, session, openRuns });
}

/** Handles a mailbox's wake threshold or timer: wakes its run, or forwards the mail if it has no live run. */
export function wake(store: Store, mailbox: string, claim: Claim): Promise<void> {
  const review = async (change: Change) => {
    const { run, session, mailWeight, pendingResults } = await store.records.runWithSession(
      mailbox,
      claim.takeVersions(),
    );
    if (!run || isEnded(run.state)) return forward(store, change, mailbox, run);
    if (!session) return;
    const wait = run.state.status === 'waiting' ? run.state.wait : undefined;
    if (wait?.for === 'provider' && store.providers.throttleOf(wait.model)?.phase === 'probing')
      wakeToProbe(change, session, run, wait);
    else reviewWait(change, session, run, mailWeight, pendingResults);
  };
  return store.transact(review, claim);
}
