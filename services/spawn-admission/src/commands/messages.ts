// Messages from outside to a session.

import { type ServiceContext, storageRefusal } from '@brood/service';
import {
  type Actor,
  type Authority,
  authorityOf,
  backlogFull,
  type Change,
  forbidden,
  hasScope,
  invalid,
  isGranted,
  type Message,
  type MessageAttachment,
  mainSessionKey,
  mayControl,
  mayMessage,
  mayRead,
  NO_MODEL_ADVICE,
  needsOfSession,
  notFound,
  notGranted,
  type Principal,
  parseOrRefuse,
  putMedia,
  type QueueMode,
  type Recipient,
  refuse,
  requireScope,
  type Session,
  sendMessage,
  sendSchema,
  URGENT_WEIGHT,
  unpricedRefusal,
  usableModels,
  whyHarnessForbidden,
} from '@brood/shared';
import type { Store } from '@brood/store';
import { actingIn } from './acting.ts';
import { agentOrRefuse } from './actors.ts';
import { prepareAttachments } from './attachments.ts';
import { outsideRequester } from './requesters.ts';
import { chosenModel, createRoot, openRoot } from './sessions.ts';
import { unpricedModel } from './spawn-lookups.ts';

export async function loadRecipient({ records }: Store, session: Session): Promise<Recipient> {
  const open = await Promise.all(
    (await records.runs(session.open)).map(async (run) => ({
      run,
      unread: Math.floor((await records.mailWeight(run.id)) / URGENT_WEIGHT),
    })),
  );
  return { session, open };
}

/** An agent's main session exists from its first message on. */
export async function sessionOrMain(
  store: Store,
  change: Change,
  key: string,
  authority: Authority,
): Promise<Session | undefined> {
  const session = await store.records.session(key);
  const agent = change.config.agents.values().find(({ id }) => mainSessionKey(id) === key);
  if (session || !agent || !hasScope(authority.principal, 'operator.write')) return session;
  return openRoot(change, key, agent, authority);
}

/** Refuses now what could only fail once it had been queued. */
export async function checkRunnable(
  store: Store,
  session: Session,
  { authority, settings, budget }: Pick<Message, 'authority' | 'settings' | 'budget'>,
): Promise<void> {
  const chosen = { ...session, settings: { ...session.settings, ...settings } };
  await store.needs.require('spawn-admission', needsOfSession(chosen));
  const { config } = store;
  const { principal } = authority;
  if (session.harness) {
    if (!isGranted(principal, 'agents', session.agentId))
      refuse(notGranted(principal, 'agents', 'agentId', session.agentId));
    const reason = whyHarnessForbidden(undefined, authority) ?? (budget && 'its spending cannot be capped');
    if (reason) refuse(forbidden('acp_not_allowed', `That session is in a harness, and ${reason}.`));
    return;
  }
  const agent = agentOrRefuse(config, principal, session.agentId);
  const actor: Actor = {
    config,
    agent,
    authority,
    session: chosen,
  };
  const models = usableModels(actor);
  if (models.length === 0) {
    refuse(
      principal.models
        ? forbidden('model_not_allowed', `model: ${principal.id} may use only ${principal.models.join(', ')}.`)
        : invalid('no_model', NO_MODEL_ADVICE),
    );
  }
  const unpriced = await unpricedModel([budget, config.budgets.tree], () => models);
  if (unpriced) refuse(unpricedRefusal(unpriced));
}

export function occupyBacklog(change: Change, principalId: string, backlog: number): void {
  const max = change.config.principals.maxBacklog;
  if (backlog >= max) refuse(backlogFull(max));
  change.add({ type: 'expectBacklog', principalId, max });
}

export async function admitMessage(
  store: Store,
  change: Change,
  session: Session,
  { attachments = [], ...message }: Message & { attachments?: MessageAttachment[] },
  asked: QueueMode | undefined,
) {
  if (session.harness && attachments.length > 0) {
    refuse(invalid('invalid_attachments', 'attachments: a session in a harness takes only text.'));
  }
  const full =
    attachments.length > 0 && (await storageRefusal(store, message.authority.principal, session.principalId));
  if (full) refuse(full);
  const files = await prepareAttachments(attachments);
  if (files.length > 0) message.media = files.map(({ media }) => media);
  const principalId = message.authority.principal.id;
  const [recipient, backlog] = await Promise.all([
    loadRecipient(store, session),
    store.indexes.backlog(principalId),
    checkRunnable(store, session, message),
  ]);
  const mode = asked ?? session.queueMode ?? 'steer';
  if (mode === 'interrupt') recipient.streamed = await store.streamed.of(recipient.open.map(({ run }) => run));
  const { run, messageId, disposition } = sendMessage(change, recipient, message, mode);
  // A message that joins a run adds nothing to the backlog, and may be what lets that run end.
  if (!session.open.includes(run.id)) occupyBacklog(change, principalId, backlog);
  putMedia(change, session, files);
  return { status: 'accepted', sessionKey: session.key, runId: run.id, messageId, targetDisposition: disposition };
}

export async function createSession(
  context: ServiceContext,
  change: Change,
  principal: Principal,
  body: unknown,
  idempotencyKey?: string,
) {
  const { session, first } = await createRoot(context, change, principal, body);
  const requester = outsideRequester(change.config, principal, first, idempotencyKey);
  if (first.message === undefined) {
    const stray = Object.keys(first).join(', ');
    return stray ? refuse(invalid('invalid_request', `${stray}: needs a message.`)) : { sessionKey: session.key };
  }
  const { message: task, attachments, budget, priority } = first;
  const message = { task, attachments, requester, authority: authorityOf(principal), budget, priority };
  const { runId } = await admitMessage(context.store, change, session, message, undefined);
  return { sessionKey: session.key, runId };
}

export async function send(
  store: Store,
  change: Change,
  principal: Principal,
  key: string,
  body: unknown,
  idempotencyKey?: string,
) {
  requireScope(principal, 'operator.sessions.write');
  const {
    message: task,
    attachments,
    queueMode,
    budget,
    priority,
    deliverTo,
    metadata,
    ...settings
  } = parseOrRefuse(sendSchema, body);
  const session = await sessionOrMain(store, change, key, { principal });
  if (!session || !mayRead(principal, session)) return refuse(notFound('The session'));
  const allowed = queueMode === 'interrupt' ? mayControl : mayMessage;
  if (!allowed(principal, session))
    refuse(forbidden('not_controller', `${principal.id} may not do that to this session.`));
  const authority = authorityOf(await actingIn(store, principal, session));
  if (settings.model)
    settings.model = chosenModel(change, change.agent(session.agentId), authority.principal, settings.model);
  const message: Message = {
    task,
    from: principal.id === session.principalId || principal.id === session.via ? undefined : principal.id,
    requester: outsideRequester(change.config, principal, { deliverTo, metadata }, idempotencyKey),
    authority,
    budget,
    priority,
    settings: Object.keys(settings).length > 0 ? settings : undefined,
  };
  return admitMessage(store, change, session, { ...message, attachments }, queueMode);
}
