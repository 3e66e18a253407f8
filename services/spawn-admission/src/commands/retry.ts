// Validates and admits a request to retry a run.

import {
  type Account,
  ADMIN,
  authorityOf,
  type Budget,
  type Change,
  capOfSlot,
  capReached,
  forbidden,
  hasBegun,
  invalid,
  isEnded,
  mayMessage,
  openRetry,
  ownAccount,
  type Principal,
  parseOrRefuse,
  type RetryReceipt,
  type Run,
  refuse,
  retrySchema,
  type Session,
  treeAccount,
  unreadResults,
  WITHDRAWN_CODE,
} from '@brood/shared';
import type { Store } from '@brood/store';
import { actingIn } from './acting.ts';
import { controlledOrRefuse } from './actors.ts';
import type { Canceller } from './cancel.ts';
import { checkRunnable, occupyBacklog } from './messages.ts';

/** As many of a session's newest runs as are looked at to tell whether it has moved on. */
const LATER_RUNS = 1000;
const UNDELIVERED = 'The run that asked for it has ended, so its result is delivered to nobody. Read it from the run.';

const refuseRetry = (code: string, error: string): never => refuse(invalid(code, error));

const isStopped = ({ state }: Run): boolean => isEnded(state) && state.status !== 'done';

const receiptOf = (runId: string, { id, spec: { sessionKey, requester } }: Run): RetryReceipt => ({
  status: 'accepted',
  runId,
  sessionKey,
  retryOf: id,
  deliverTo: requester.kind === 'outside' ? requester.deliverTo : undefined,
});

async function sessionOf({ records }: Store, { spec }: Run): Promise<Session> {
  const session =
    (await records.session(spec.sessionKey)) ?? refuseRetry('session_deleted', 'Its session was deleted.');
  if (session.incarnation !== spec.incarnation) refuseRetry('session_reset', 'Its session has been reset since.');
  if (spec.hasAttachments && !session.attachmentsId)
    refuseRetry('attachments_gone', 'Its attachments were removed by an earlier release of Brood. Spawn it again.');
  return session;
}

/** A later run that failed too has answered nothing, unless it took over this one's results. */
async function refuseIfSuperseded({ indexes }: Store, session: Session, old: Run, endedAt: number): Promise<void> {
  if (session.lastRunId === old.id) return;
  const { items } = await indexes.runs(ADMIN, { sessionKey: session.key, limit: LATER_RUNS });
  const later = items.find((run) => {
    const { startedAt = isEnded(run.state) ? 0 : endedAt } = run.progress;
    const counts = run.spec.origin === 'results' || !(isStopped(run) || run.spec.retryOf);
    return run.id !== old.id && startedAt >= endedAt && counts;
  });
  if (later)
    refuseRetry('session_moved_on', `Its session has moved on, to the run ${later.id}. Send it a message instead.`);
}

/** The run that asked for this one, or its latest retry. */
async function parentOf({ records }: Store, { spec: { requester }, state }: Run): Promise<Run | undefined> {
  let parent = requester.kind === 'session' && requester.runId ? await records.run(requester.runId) : undefined;
  while (parent?.progress.retriedBy) parent = await records.run(parent.progress.retriedBy);
  // A parent that left its children to go on can still have been cancelled afterwards.
  const wasStoppedWithIt = 'code' in state && state.code === 'ancestor_ended';
  if (parent && isStopped(parent) && (wasStoppedWithIt || !handsOn(parent)))
    refuseRetry('parent_stopped', `The run ${parent.id}, which it worked for, did not finish. Retry that one first.`);
  return parent;
}

const handsOn = ({ state }: Run): boolean => isEnded(state) && state.handsOn === true;

/** All attempts spend from the same accounts. Only a cap that came from outside can be changed, within the operator's. */
function accountsOf({ config }: Change, old: Run, parent: Run | undefined, budget: Budget | undefined): Account[] {
  const { accounts, lineage } = old.spec;
  const own = lineage.length === 0 ? ownAccount(old) : undefined;
  if (budget && !own)
    refuse(forbidden('budget_not_own', 'budget: its caps are those of the run that started it, and stay as they are.'));
  const renewed = accounts.map((account) =>
    account === own && budget
      ? treeAccount(config, account.id, { ...account, ...budget })
      : (parent?.spec.accounts.find(({ id }) => id === account.id) ?? account),
  );
  const isRaised = accounts.some((before, position) =>
    (['tokens', 'usd'] as const).some(
      (cap) => (renewed[position]?.[cap] ?? 0) > (before[cap] ?? Number.POSITIVE_INFINITY),
    ),
  );
  if ('code' in old.state && old.state.code === 'budget_exceeded' && !old.state.resetsAt && !isRaised) {
    const advice = own
      ? 'Retry it with a larger budget, within the limit of budgets.tree.'
      : 'That budget is not for a retry to raise.';
    refuse(forbidden('budget_exceeded', `${old.state.error} ${advice}`));
  }
  return renewed;
}

/** A retry counts among its spawner's unfinished children, as its first attempt did. */
async function occupySlot({ records }: Store, change: Change, { spec }: Run): Promise<void> {
  const key = spec.ancestors.at(-1);
  if (!spec.slot || !key) return;
  const [found, taken] = await Promise.all([records.session(key), records.count(key, spec.slot)]);
  const spawner = found ?? refuseRetry('session_deleted', 'The session that spawned it was deleted.');
  const cap = capOfSlot(change.config, change.agent(spawner.agentId), spec.groupId);
  if (taken >= cap.max) refuse(capReached(cap));
  change.add({ type: 'count', sessionKey: key, counter: cap.counter, by: 1, max: cap.max });
  change.relyOnSession(spawner);
}

/** The runs that its session controls, once none of its own children is still unfinished. */
async function controlledRuns({ indexes, records }: Store, canceller: Canceller, old: Run): Promise<Run[]> {
  const { sessionKey, origin, createdAt, firstAttempt } = old.spec;
  const since = origin === 'results' ? 0 : (firstAttempt?.createdAt ?? createdAt);
  const read = async () => records.runs((await indexes.controlledRuns(sessionKey, since)).map(({ id }) => id));
  const runs = await read();
  const working = runs.filter(({ spec, state }) => spec.lineage.at(-1) === old.id && !isEnded(state));
  if (working.length === 0) return runs;
  if (!handsOn(old)) return canceller.stopDescendants(old.id).then(read);
  if (working.every(({ delivery }) => delivery.status !== 'pending')) return runs;
  return refuseRetry(
    'children_running',
    'Its sub-agents are still at work, and their results will start a run in its session that goes on in its place.',
  );
}

export async function retry(
  store: Store,
  canceller: Canceller,
  change: Change,
  principal: Principal,
  runId: string,
  body: unknown,
): Promise<RetryReceipt> {
  const old = controlledOrRefuse(principal, await store.records.run(runId), 'The run');
  const { budget, priority = old.spec.priority } = parseOrRefuse(retrySchema, body);
  const { spec, state, progress, delivery } = old;
  if (progress.retriedBy) return { ...receiptOf(progress.retriedBy, old), repeated: true };
  if (!isEnded(state) || state.status === 'done')
    return refuseRetry(
      'not_retryable',
      `It is ${state.status}. Only a run that failed, timed out or was cancelled can be retried.`,
    );

  if (state.code === WITHDRAWN_CODE) refuseRetry('not_retryable', 'Its message was withdrawn. Send it again instead.');

  // It stays its owner's, with what the owner may do now where that is known.
  const { id: ownerId, via } = spec.authority.principal;
  const acting = await actingIn(store, principal, old);
  const authority =
    ownerId === acting.id
      ? { ...spec.authority, ...authorityOf({ ...acting, via: via ?? acting.via }) }
      : spec.authority;
  const [session, parent, isRevoked] = await Promise.all([
    sessionOf(store, old),
    parentOf(store, old),
    store.principals.isRevoked(ownerId),
  ]);
  if (isRevoked) refuse(forbidden('revoked', `It belongs to ${ownerId}, whose access has been revoked.`));
  if (!mayMessage(principal, session))
    refuse(forbidden('not_controller', `${principal.id} may not start a run in its session.`));
  const accounts = accountsOf(change, old, parent, budget);
  await refuseIfSuperseded(store, session, old, state.endedAt);
  const [below, inbox, backlog] = await Promise.all([
    controlledRuns(store, canceller, old),
    store.records.inbox(old.id),
    store.indexes.backlog(ownerId),
    checkRunnable(store, session, { authority, settings: spec.settings, budget }),
  ]);
  await occupySlot(store, change, old);
  occupyBacklog(change, ownerId, backlog);
  const unread = unreadResults(old, inbox, below);
  if (spec.origin === 'results' && !hasBegun(old) && unread.length === 0)
    refuseRetry('not_retryable', 'It was started to receive results, and none is left for it.');

  const deliversToRun = spec.requester.kind === 'session' && spec.requester.runId !== undefined;
  const hasNoReader = deliversToRun && (!parent || parent.state.status === 'done');
  const quiet = hasNoReader || delivery.status === 'not_required';
  const run = openRetry(change, session, await store.records.withWholeTask(old), {
    authority,
    accounts,
    priority,
    parent,
    quiet,
    inbox,
    unread,
  });
  return { ...receiptOf(run.id, old), note: hasNoReader ? UNDELIVERED : undefined };
}
