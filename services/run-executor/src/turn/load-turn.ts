import {
  HistoryUnavailable,
  isEnded,
  type Mail,
  mentionedRunIds,
  pastLength,
  type Run,
  type Session,
  startTurn,
  URGENT_WEIGHT,
  waitForHistory,
} from '@brood/shared';
import type { Claim } from '@brood/store';
import type { Executor } from './executor.ts';
import { type Step, Turn } from './turn.ts';
import { requireCalledTools, requireForTurn } from './turn-needs.ts';

/** A session that is about to take its first turn has no transcript or children to look for. */
const isNewSession = ({ spec, progress }: Run): boolean => spec.first === true && progress.startedAt === undefined;

const hasTurn = (run: Run, session: Session): boolean =>
  !isEnded(run.state) && run.state.status !== 'waiting' && session.turns[0]?.runId === run.id;

/** Commits a step of a claimed run whose transcript has not been read. */
async function commitUnread(executor: Executor, claim: Claim, step: (inbox: Mail[]) => Step): Promise<void> {
  const { store } = executor;
  const { records } = store;
  await store.transact(async (change) => {
    const [{ run, session }, inbox] = await Promise.all([
      records.runWithSession(claim.member, claim.takeVersions()),
      records.inbox(claim.member),
    ]);
    if (!run || !session || !hasTurn(run, session)) return;
    await requireForTurn(executor, claim, session, run);
    step(inbox)(change, session, await records.withWholeTask(run));
  }, claim);
}

/** Commits a takeover before anything is read or done that might kill this executor too. */
export const countTakeover = (executor: Executor, claim: Claim): Promise<void> =>
  commitUnread(
    executor,
    claim,
    (inbox) => (change, session, run) => startTurn(change, session, run, inbox, claim.lostAt),
  );

async function readTurn(executor: Executor, claim: Claim): Promise<Turn | undefined> {
  const { store } = executor;
  const { records, transcripts, indexes } = store;
  const { run, session, mailWeight } = await records.runWithSession(claim.member, claim.takeVersions());
  if (!run || !session || !hasTurn(run, session)) return undefined;
  claim.principalId = run.spec.authority.principal.id;
  executor.contention.note(claim.principalId);
  await requireForTurn(executor, claim, session, run);
  const isNew = isNewSession(run);
  const [whole, entries, mailbox, childIds] = await Promise.all([
    records.withWholeTask(run),
    transcripts.read(session, session.contextFrom, isNew ? pastLength(session) : undefined),
    isNew && mailWeight === 0 ? { inbox: [], pending: 0 } : records.mailbox(run.id),
    isNew ? undefined : indexes.childIds(session.key, store.now(), mailWeight % URGENT_WEIGHT),
  ]);
  await requireCalledTools(executor, claim, session, run, entries);
  const mentionedRuns = await records.results(mentionedRunIds(mailbox.inbox));
  return new Turn(executor, claim, { run: whole, session, entries, mailbox, mentionedRuns, childIds });
}

/** Reads what a claimed run needs for its turn. There is none if the run has moved on since it was scheduled, or must wait. */
export async function loadTurn(executor: Executor, claim: Claim): Promise<Turn | undefined> {
  try {
    return await readTurn(executor, claim);
  } catch (error) {
    if (!(error instanceof HistoryUnavailable)) throw error;
    await commitUnread(executor, claim, (inbox) => (change, session, run) => {
      if (run.state.status !== 'running') startTurn(change, session, run, inbox);
      waitForHistory(change, session, run);
    });
    return undefined;
  }
}
