import {
  type Actor,
  authorityOf,
  badArguments,
  type Change,
  canSee,
  channelOf,
  completionOf,
  countTreeSpawn,
  forbidden,
  invalid,
  isBelow,
  isFinal,
  isGranted,
  isPaused,
  leaveNote,
  lineageBelow,
  mainSessionKey,
  mayMessage,
  notGranted,
  type Run,
  refuse,
  requesterOf,
  type SendMode,
  type Session,
  type SessionToolArgs,
  sendMessage,
  sendToChannel,
  setDeliveryStatus,
  treeIdOf,
  treeSpawnLimitReached,
  whyHarnessForbidden,
} from '@brood/shared';
import type { Store } from '@brood/store';
import { actingIn } from '../commands/acting.ts';
import { loadRecipient, sessionOrMain } from '../commands/messages.ts';
import { type SessionTool, waitFor } from './call.ts';
import { controlledSessions, sessionByHandle, visibleOrRefuse, visibleSessions } from './find-sessions.ts';

type Args = SessionToolArgs<'sessions_send'>;

const MODES = { steer: 'steerOnly', resume: 'resumeOnly', followup: 'followup' } as const;
const MAX_LABEL_MATCHES = 20;

async function findTarget(
  store: Store,
  change: Change,
  actor: Actor,
  { sessionKey, label, agentId }: Args,
): Promise<Session | undefined> {
  if (sessionKey?.startsWith('agent:')) return sessionOrMain(store, change, sessionKey, actor.authority);
  if (sessionKey !== undefined) return sessionByHandle(store, actor, sessionKey);
  if (label === undefined) {
    const key = mainSessionKey(agentId ?? refuse(badArguments('sessionKey, label or agentId: one is required.')));
    return sessionOrMain(store, change, key, actor.authority);
  }
  const labelled = (session: Session) => session.label === label && (agentId ?? session.agentId) === session.agentId;
  // A session's own children are what it most likely means.
  const below = (await controlledSessions(store, actor))
    .filter((session) => labelled(session) && isBelow(session, actor.session) && canSee(actor, session))
    .slice(0, MAX_LABEL_MATCHES);
  const candidates =
    below.length > 0 ? below : (await visibleSessions(store, actor, MAX_LABEL_MATCHES, labelled)).items;
  if (candidates.length < 2) return candidates[0];
  return refuse(
    invalid(
      'ambiguous_target',
      `label: several sessions have it. Use one of: ${candidates.map(({ key }) => key).join(', ')}`,
    ),
  );
}

function checkTarget(actor: Actor, target: Session): void {
  const { session, authority } = actor;
  if (target.key === session.key) refuse(invalid('self_send', 'A session cannot send to itself.'));
  if (session.kind !== 'root' && !isBelow(target, session)) {
    refuse(
      forbidden(
        'not_descendant',
        'A sub-agent may send only to its own descendants. To reach your requester, finish your turn.',
      ),
    );
  }
  if (!isGranted(authority.principal, 'agents', target.agentId))
    refuse(notGranted(authority.principal, 'agents', 'sessionKey', target.agentId));
  const reason = target.harness && whyHarnessForbidden(actor, authority);
  if (reason) refuse(forbidden('acp_not_allowed', `That session is in a harness, and ${reason}.`));
  if (!mayMessage(authority.principal, target))
    refuse(forbidden('not_controller', "That session is another principal's."));
}

/** Only those above a child may steer or resume it. What anyone else sends is a turn of its own. */
function modeFor(actor: Actor, target: Session, asked: keyof typeof MODES | undefined): SendMode {
  if (target.kind === 'root' || isBelow(target, actor.session)) return asked ? MODES[asked] : 'steer';
  if (asked === 'steer' || asked === 'resume')
    refuse(forbidden('not_controller', `Only its controllers may ${asked} that sub-agent.`));
  return 'followup';
}

/** An outside caller who waits for the reply gets it instead of the session. */
const takesReply = ({ run }: Actor, { timeoutSeconds = 0 }: Args): boolean => !run && timeoutSeconds > 0;

/** Delivers a reply to the session once its outside caller has stopped waiting for it, unless it has just come. */
const leaveToSession = (store: Store, runId: string): Promise<Run | undefined> =>
  store.transact(async (change) => {
    const run = await store.records.run(runId);
    if (run && !isFinal(run)) setDeliveryStatus(change, run, { status: 'pending' });
    return run && change.run(run);
  });

async function admit(store: Store, change: Change, actor: Actor, args: Args) {
  const { session, run, authority, config } = actor;
  const target = visibleOrRefuse(actor, await findTarget(store, change, actor, args));
  checkTarget(actor, target);
  if (args.mode === 'notify') {
    leaveNote(change, target, args.message, session.key);
    return { sessionKey: target.key };
  }
  const hops = (run?.progress.hops ?? 0) + 1;
  if (hops > config.session.maxMessageHops) {
    refuse(
      forbidden(
        'hop_limit',
        `This message has been passed on ${hops - 1} times, the limit of session.maxMessageHops. Answer instead.`,
      ),
    );
  }
  const principal = await actingIn(store, authority.principal, target);
  const message = {
    task: args.message,
    from: session.key,
    requester: requesterOf(actor),
    lineage: lineageBelow(actor),
    label: target.label,
    authority: { ...authority, ...authorityOf(principal) },
    priority: run?.spec.priority,
    accounts: run?.spec.accounts,
    progress: { hops },
    quiet: takesReply(actor, args) || session.passive,
  };
  const sent = sendMessage(change, await loadRecipient(store, target), message, modeFor(actor, target, args.mode));
  const started = sent.disposition === 'started' || sent.disposition === 'queued';
  if (started && run) {
    const { spawns } = config.budgets.tree;
    if ((await store.records.ledger(treeIdOf(run))).spawns >= spawns) refuse(treeSpawnLimitReached(spawns));
    countTreeSpawn(change, run);
  }
  return { sessionKey: target.key, runId: sent.run.id, disposition: sent.disposition, started };
}

export const sessionsSend: SessionTool<'sessions_send'> = async (call, args) => {
  const { store, actor } = call;
  const { sessionKey, runId, disposition, started } = await call.once((change, actor) =>
    admit(store, change, actor, args),
  );
  if (runId === undefined)
    return { result: { status: 'queued', sessionKey, runStarted: false, durability: 'durable' } };

  const { timeoutSeconds = 0 } = args;
  const current = await store.records.run(runId);
  // A run that is waiting for the caller's own result cannot reply first.
  const mayReply = current && !isFinal(current) && !isPaused(current) && !actor.run?.spec.lineage.includes(runId);
  const waiting = mayReply && waitFor(call, [runId], 1, timeoutSeconds);
  if (waiting) return waiting;

  const target =
    started && takesReply(actor, args) && !actor.session.passive ? await leaveToSession(store, runId) : current;
  const replied = timeoutSeconds > 0 && target !== undefined && isFinal(target);
  const requester = target?.spec.requester;
  const deliversHere = target && requester?.kind === 'session' && requester.sessionKey === actor.session.key;
  const { result: reply, ...completion } = replied ? completionOf(target) : {};
  return {
    result: {
      status: replied ? 'ok' : 'accepted',
      runId,
      sessionKey,
      targetDisposition: disposition,
      delivery: { status: replied ? 'delivered' : deliversHere ? target.delivery.status : 'not_required' },
      ...(replied && { reply, run: completion }),
    },
    carries: replied ? runId : undefined,
  };
};

export const message: SessionTool<'message'> = async (call, { message: text }) => {
  await call.once(async (change, { session, run }) => {
    if (!channelOf(change.config, session))
      refuse(invalid('no_channel', "This session's channel is no longer configured."));
    sendToChannel(change, session, 'reply', { runId: run?.id, text });
    if (run) change.add({ type: 'reply', run, text });
  });
  return { result: { status: 'sent' } };
};
