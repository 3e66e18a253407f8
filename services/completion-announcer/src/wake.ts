import { type Change, forwardMail, isEnded, type Run, reviewWait, subjectsOf } from '@brood/shared';
import type { Claim, Store } from '@brood/store';

async function forward({ records }: Store, change: Change, mailbox: string, addressee: Run | undefined): Promise<void> {
  const [inbox, session] = await Promise.all([
    records.inbox(mailbox),
    records.session(addressee?.spec.sessionKey ?? mailbox),
  ]);
  if (inbox.length === 0) return;
  const [subjects, openRuns] = await Promise.all([
    records.runsById(subjectsOf(inbox)),
    records.runs(session?.open ?? []),
  ]);
  if (session) change.relyOnSession(session);
  forwardMail(change, { mailbox, inbox, subjects, addressee, session, openRuns });
}

/** A mailbox's alarm or timer has gone off: wake its run, or if it has none that lives, pass the mail on. */
export function wake(store: Store, mailbox: string, claim: Claim): Promise<void> {
  const review = async (change: Change) => {
    const { run, session, mailWeight, pendingResults } = await store.records.standing(mailbox, claim.takeGlance());
    if (!run || isEnded(run.state)) return forward(store, change, mailbox, run);
    if (session) reviewWait(change, session, run, mailWeight, pendingResults);
  };
  return store.transact(review, claim, { releases: true });
}
