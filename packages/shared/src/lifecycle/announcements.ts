// What a run tells its requester and its conversation.

import { runView } from '../api/views.ts';
import type { Config } from '../config/config.ts';
import type { DeliverTo } from '../config/deliver-to.ts';
import type { ChannelSettings } from '../config/schema.ts';
import { removedBy } from '../policy/tools.ts';
import type { Mail } from '../records/mail.ts';
import type { Outbound } from '../records/outbound.ts';
import type { Delivery, Run } from '../records/run.ts';
import type { OutsideRequester, SessionRequester } from '../records/run-spec.ts';
import { conversationKey, type Session } from '../records/session.ts';
import { own } from '../text.ts';
import type { Change } from './change.ts';

function send(change: Change, to: DeliverTo, outbound: Pick<Outbound, 'type' | 'body' | 'runId' | 'line'>): void {
  change.add({ type: 'send', outbound: { id: change.newId(), to, attempts: 0, ...outbound } });
}

/** Sends to an outside requester's queue or webhook, if it named one. */
export function sendToRequester(
  change: Change,
  { deliverTo, metadata, idempotencyKey }: OutsideRequester,
  { type, body, runId }: Pick<Outbound, 'type' | 'body' | 'runId'>,
): void {
  if (deliverTo) send(change, deliverTo, { type, runId, body: { metadata, idempotencyKey, ...body } });
}

export const channelOf = ({ channels }: Config, { conversation }: Session): ChannelSettings | undefined =>
  conversation && own(channels, conversation.channel);

export function sendToChannel(change: Change, session: Session, type: Outbound['type'], body: Outbound['body']): void {
  const { conversation, key } = session;
  const channel = channelOf(change.config, session);
  if (!conversation || !channel) return;
  const line = conversationKey('', conversation);
  send(change, channel.deliverTo, { type, line, body: { ...conversation, sessionKey: key, at: change.now, ...body } });
}

function post(change: Change, requester: SessionRequester, mail: Mail): void {
  const mailbox = requester.runId ?? requester.sessionKey;
  change.add({ type: 'post', mailbox, mail });
  if (!requester.runId) change.add({ type: 'setWakeThreshold', mailbox, weight: 1 });
}

export function announcePause(change: Change, run: Run, acknowledgment: string | undefined): void {
  const { requester } = run.spec;
  if (run.delivery.status !== 'pending') return;
  if (requester.kind === 'session') {
    post(change, requester, { kind: 'pause', runId: run.id, acknowledgment, private: run.spec.private });
  } else {
    sendToRequester(change, requester, { type: 'paused', body: { ...runView(change.run(run)), acknowledgment } });
  }
}

/** Sends a progress notice to the run that is waiting for this one. */
export function relayProgress(change: Change, { id, spec: { requester }, delivery }: Run, text: string): void {
  if (requester.kind === 'session' && requester.runId && delivery.status === 'pending')
    post(change, requester, { kind: 'progress', runId: id, text });
}

/** Starts delivering the result of a run that has just become final. */
export function announceResult(change: Change, run: Run): void {
  const { spec, delivery } = change.run(run);
  if (delivery.status !== 'pending') return;
  if (spec.requester.kind === 'outside') {
    sendToRequester(change, spec.requester, { type: 'completed', runId: run.id, body: {} });
  } else post(change, spec.requester, { kind: 'result', runId: run.id, order: spec.order, private: spec.private });
}

/** Records the state of a result's delivery. */
export function setDeliveryStatus(change: Change, run: Run, delivery: Delivery): void {
  change.saveRun(run, { delivery });
}

/** A run without the `message` tool, such as a child in its thread, must have its replies shown, or it could say nothing. */
function repliesViaMessageTool(change: Change, session: Session, run: Run): boolean {
  const { config } = change;
  if (channelOf(config, session)?.replies !== 'message_tool') return false;
  const actor = { config, agent: change.agent(session.agentId), session, run, authority: run.spec.authority };
  return removedBy(actor, 'message') === undefined;
}

/**
 * Sends a reply to the people in a run's conversation.
 * - `interim` and `final` are the model's own replies, which some channels do not show.
 * - `direct` is Brood's own notice that the run is waiting, which is shown everywhere.
 */
export function postReply(
  change: Change,
  session: Session,
  run: Run,
  text: string,
  as: 'interim' | 'final' | 'direct',
): void {
  const { state, spec } = change.run(run);
  if (state.status !== 'running' || state.turn.private) return;
  if (as !== 'direct' && repliesViaMessageTool(change, session, run)) return;
  markReplied(change, run);
  change.add({ type: 'reply', run, text });
  sendToChannel(change, session, 'reply', { runId: run.id, text });
  // The final reply reaches an outside requester as the run's result.
  if (as !== 'final' && spec.kind === 'root' && spec.requester.kind === 'outside') {
    sendToRequester(change, spec.requester, {
      type: 'reply',
      body: { runId: run.id, sessionKey: session.key, principal: spec.authority.principal.id, text },
    });
  }
}

export function markReplied(change: Change, run: Run): void {
  const { state } = change.run(run);
  if (state.status === 'running') change.saveRun(run, { state: { ...state, turn: { ...state.turn, replied: true } } });
}
