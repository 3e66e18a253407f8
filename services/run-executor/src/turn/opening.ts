import { setTimeout as sleep } from 'node:timers/promises';
import { isEnded, pastLength, type Run, type Session, startTurn, subjectsOf, URGENT } from '@brood/shared';
import type { Claim, Store } from '@brood/store';
import { Turn } from './turn.ts';

/** One or two lost executors say nothing about a run. */
const SUSPECT_AFTER_TAKEOVERS = 2;
/** Long beside the time that a run needs to kill its executor. */
const MAX_STAGGER_MS = 1000;

/** A session that is about to take its first turn has no transcript or children to look for. */
const isNewSession = ({ spec, progress }: Run): boolean => spec.first === true && progress.startedAt === undefined;

const hasTurn = (run: Run, session: Session): boolean =>
  !isEnded(run.state) && run.state.status !== 'waiting' && session.turns[0]?.runId === run.id;

/** Commits a takeover before anything is read or done that might kill this executor too. */
export async function countTakeover(store: Store, claim: Claim): Promise<void> {
  const { records } = store;
  const state = (await records.run(claim.member))?.state;
  // Suspects start in random order. The one that kills is counted every time, and those due after it are not.
  if (state?.status === 'running' && state.takeovers >= SUSPECT_AFTER_TAKEOVERS)
    await sleep(Math.random() * MAX_STAGGER_MS);
  await store.transact(async (change) => {
    const [{ run, session }, inbox] = await Promise.all([
      records.standing(claim.member, claim.takeGlance()),
      records.inbox(claim.member),
    ]);
    if (run && session && hasTurn(run, session))
      startTurn(change, session, await records.withWholeTask(run), inbox, claim.lostAt);
  }, claim);
}

/** Reads what a claimed run needs for its turn. There is none if the run has moved on since it was scheduled. */
export async function openTurn(store: Store, claim: Claim): Promise<Turn | undefined> {
  const { records, transcripts, indexes } = store;
  const { run, session, mailWeight } = await records.standing(claim.member, claim.takeGlance());
  if (!run || !session || !hasTurn(run, session)) return undefined;
  const isNew = isNewSession(run);
  const [whole, entries, mailbox, childIds] = await Promise.all([
    records.withWholeTask(run),
    transcripts.read(session, session.contextFrom, isNew ? pastLength(session) : undefined),
    isNew && mailWeight === 0 ? { inbox: [], pending: 0 } : records.mailbox(run.id),
    isNew ? undefined : indexes.childIds(session.key, store.now(), mailWeight % URGENT),
  ]);
  const subjects = await records.results(subjectsOf(mailbox.inbox));
  return new Turn(store, claim, { run: whole, session, entries, mailbox, subjects, childIds });
}
