// Messages that a channel's bridge brings in.
import {
  authorityOf,
  type Change,
  type Conversation,
  channelMessageSchema,
  conversationKey,
  DEFAULT_AGENT_ID,
  notFound,
  own,
  type Principal,
  parseOrRefuse,
  refuse,
  requireScope,
  restrictionsOf,
  type Session,
} from '@brood/shared';
import type { Store } from '@brood/store';
import { actingIn } from './acting.ts';
import { agentOrRefuse } from './actors.ts';
import { admitMessage } from './messages.ts';
import { openRoot } from './sessions.ts';

/** The child that a thread is bound to: for good, or while its task lasts. */
async function boundSession(
  store: Store,
  { channel, group, peer, thread }: Conversation,
): Promise<Session | undefined> {
  const session = thread === undefined ? undefined : await store.indexes.sessionOfThread(thread);
  const bound = session?.conversation;
  if (!session || bound?.channel !== channel) return undefined;
  // A bridge may name a group's thread without its group.
  const here = bound.group === undefined ? peer === bound.peer : (group ?? bound.group) === bound.group;
  return here && (session.keepsThread || session.open.length > 0) ? session : undefined;
}

/** The same for all messages to one conversation. */
export function conversationIdOf(channelId: string, body: unknown): string {
  const { group, sender, thread } = channelMessageSchema.safeParse(body).data ?? {};
  return JSON.stringify([channelId, group ?? sender?.id, thread]);
}

export async function channelMessage(
  store: Store,
  change: Change,
  principal: Principal,
  channelId: string,
  body: unknown,
) {
  const { config } = change;
  const channel = own(config.channels, channelId) ?? refuse(notFound(`The channel ${JSON.stringify(channelId)}`));
  // A bridge vouches for its senders, so not every guest may be one.
  requireScope(principal, channel.bridges.includes(principal.id) ? 'operator.sessions.write' : 'operator.write');
  const {
    message: task,
    attachments,
    sender,
    group,
    thread,
    queueMode,
    priority,
  } = parseOrRefuse(channelMessageSchema, body);
  const conversation = { channel: channelId, group, peer: group === undefined ? sender.id : undefined, thread };
  const bound = await boundSession(store, conversation);
  const agent = agentOrRefuse(config, principal, bound?.agentId ?? channel.agentId ?? DEFAULT_AGENT_ID);
  const authority = {
    principal,
    sender,
    restrictions: restrictionsOf(config, agent.id, bound?.conversation ?? conversation, sender),
  };
  const key = conversationKey(agent.id, conversation);
  const session =
    bound ??
    (await store.records.session(key)) ??
    openRoot(change, key, agent, authority, { conversation, attended: channel.attended || undefined });
  const from = sender.name === undefined ? sender.id : `${sender.id} (${sender.name})`;
  return admitMessage(
    store,
    change,
    session,
    {
      task,
      attachments,
      from,
      requester: { kind: 'outside' },
      authority: { ...authority, ...authorityOf(await actingIn(store, principal, session)) },
      priority,
    },
    queueMode,
  );
}
