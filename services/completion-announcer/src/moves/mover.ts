// Moves settled work to the history database, a batch at a time: it is written there first, and removed from Redis after.
import type { ServiceContext } from '@brood/service';
import { type Change, emptyBatch, type HistoryBatch, inChunks, MOVE_DELAY_MS, type MoveSubject } from '@brood/shared';
import { type Claim, ClaimLost, type Store } from '@brood/store';
import { type Plan, retryAtOnce } from './plan.ts';
import { planPurge, planSession } from './session-move.ts';

/** With the store's bound on the bytes that one round of reads returns, this keeps a batch to some tens of megabytes. */
const MOVES_PER_BATCH = 1000;
/** These share most of their commands. If one of them has changed meanwhile, each gets a commit of its own. */
const MOVES_PER_COMMIT = 100;
/** For a move that fails by itself, which must not hold up the others. */
const RETRY_MS = 60_000;

async function planAnswer(plan: Plan, change: Change, answerKey: string): Promise<void> {
  const answer = await plan.context.store.moves.answer(answerKey);
  if (answer === false) retryAtOnce(plan, change, { answerKey });
  if (!answer) return;
  plan.batch.answers.push(answer);
  change.add({ type: 'dropAnswer', key: answerKey, expiresAt: answer.expiresAt });
}

/** Adds what is to be written to the batch, and resolves to the change that then removes it from Redis. */
async function planMove(plan: Plan, subject: MoveSubject): Promise<Change> {
  const { store, log } = plan.context;
  const change = store.change();
  try {
    if ('answerKey' in subject) await planAnswer(plan, change, subject.answerKey);
    else {
      const found = await store.moves.session(subject.sessionKey);
      if (found.session?.remainsOf) await planPurge(plan, change, found.session);
      else await planSession(plan, change, subject.sessionKey, found);
    }
  } catch (err) {
    log.error({ err, ...subject }, 'could not be moved to the history database, and will be tried again');
    change.discard();
    change.add({ type: 'queueMove', ...subject, at: change.now + RETRY_MS });
  }
  return change;
}

/** Read after the runs, so that a ledger has all that they spent. Whichever run leaves last takes it along. */
async function addLedgers({ context: { store }, batch }: Plan): Promise<void> {
  const ids = new Set(batch.runs.flatMap(({ run }) => run.spec.accounts.map(({ id }) => id)));
  await Promise.all([...ids].map(async (id) => batch.ledgers.set(id, await store.records.ledger(id))));
}

const isEmpty = ({ ledgers: _, usage, ...lists }: HistoryBatch): boolean =>
  !usage && Object.values(lists).every((list) => list.length === 0);

type Move = { subject: MoveSubject; change: Change };

/** Removes from Redis what has been written, and resolves to the subjects that had changed since they were read. */
async function remove(store: Store, claim: Claim, moves: Move[]): Promise<MoveSubject[]> {
  const together = store.change();
  for (const { change } of moves) {
    for (const [id, revision] of change.runs) together.runs.set(id, revision);
    for (const [key, revision] of change.sessions) together.sessions.set(key, revision);
    for (const effect of change.effects) together.add(effect);
  }
  if (together.isEmpty || !(await store.commit(together, claim)).conflict) return [];
  if (moves.length === 1) return moves.map(({ subject }) => subject);
  return (await Promise.all(moves.map((move) => remove(store, claim, [move])))).flat();
}

export async function moveBatch(context: ServiceContext, claim: Claim): Promise<void> {
  const { store } = context;
  // In this order: a mover that still has its claim after it began an epoch is fenced off by the next one's.
  const epoch = await store.history.beginEpoch();
  const { sessionKeys, answerKeys, usage } = await store.moves.take(claim, MOVES_PER_BATCH, epoch);
  const subjects = [
    ...sessionKeys.map((sessionKey) => ({ sessionKey })),
    ...answerKeys.map((answerKey) => ({ answerKey })),
  ];

  const unfinished = new Map<string, Promise<boolean>>();
  const isUnfinished = (id: string) =>
    unfinished.get(id) ?? (unfinished.set(id, store.moves.isUnfinished(id)).get(id) as Promise<boolean>);
  const plan: Plan = {
    context,
    batch: { ...emptyBatch(), usage },
    isUnfinished,
    hasMore: subjects.length >= MOVES_PER_BATCH,
  };
  const moves = await Promise.all(
    subjects.map(async (subject) => ({ subject, change: await planMove(plan, subject) })),
  );
  await addLedgers(plan);
  if (!isEmpty(plan.batch) && !(await store.history.write(epoch, plan.batch))) throw new ClaimLost();

  const removals = Array.from(inChunks(moves, MOVES_PER_COMMIT), (group) => remove(store, claim, group));
  const changed = (await Promise.all(removals)).flat();
  const again = store.change();
  for (const subject of changed) again.add({ type: 'queueMove', ...subject, at: again.now + MOVE_DELAY_MS });
  if (!again.isEmpty && (await store.commit(again, claim)).conflict) throw new ClaimLost();
  await store.moves.finish(claim, { more: plan.hasMore });
}
