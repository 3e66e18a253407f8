import { startWorld } from './world.ts';

export const WITH_MESSAGE_TOOL = { tools: { alsoAllow: ['message'] } };

/** A channel "chat". `post` brings in a message from Ada in the group "ops", unless it says otherwise. */
export async function startChat(channel = {}, config = {}) {
  const chat = { deliverTo: { queue: 'chat-out' }, threads: true, ...channel };
  const world = await startWorld({ config: { channels: { chat }, ...config } });
  const out = world.consumer('chat-out');
  const post = (message, fields = {}) =>
    world.api.ok('POST', '/v1/channels/chat/messages', { message, sender: 'ada', group: 'ops', ...fields });
  /** Every reply so far, once this one has come. */
  const repliesUpTo = async (text) => {
    await out.until({ type: 'reply', text });
    return out.received.filter(({ type }) => type === 'reply').map((reply) => reply.text);
  };
  return { ...world, out, post, repliesUpTo };
}
