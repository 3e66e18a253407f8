// Tool calls in every state that a restart or an upgrade can find them in.
import { Queue, Worker } from 'bullmq';
import { expect, onTestFinished } from 'vitest';
import { spawn, tool } from '../support/model.ts';

export const WITH_QUEUE_TOOL = {
  queueTools: { lookup: { description: 'Looks it up.', queue: 'orders', timeoutSeconds: 86_400 } },
};

export async function leaveCallsInFlight({ model, redis }, api) {
  const start = async (message, ...calls) => {
    const receipt = await api.start(message);
    (await model.next(message)).reply(...calls);
    return receipt;
  };
  const commanding = await start('Command', tool('exec', { command: 'sleep 600' }));
  await expect.poll(() => api.history(commanding.sessionKey)).toHaveLength(2);

  const sending = await start('Send', spawn('Question', { expectsCompletionMessage: false }));
  const asking = await model.next('Send');
  const [{ runId, childSessionKey }] = asking.toolResults;
  (await model.next('Question')).reply('Which?');
  await api.ended(runId);
  asking.reply(tool('sessions_send', { sessionKey: childSessionKey, message: 'This one', timeoutSeconds: 600 }));
  await model.next('Question');

  const looking = await start('Look', spawn('Child'), tool('lookup'));
  await model.next('Child');
  const orders = new Queue('orders', { connection: redis });
  onTestFinished(() => orders.close());
  await expect.poll(() => orders.getWaitingCount()).toBe(1);
  for (const { runId } of [sending, looking]) await api.reaches(runId, { waitingFor: 'calls' });
  return { commanding, sending, looking };
}

/** Each run answers with all that its tools and its children have told it. */
export function answerWithWhatWasHeard({ model, redis }) {
  const heard = ({ body }) => body.messages.filter(({ role }) => role === 'tool').map(({ content }) => content);
  model.on(/./, (call) =>
    call.reply([...heard(call), ...call.results.map(({ result }) => result)].join() || `${call.task} answered`),
  );
  const worker = new Worker('orders', async () => 'Shipped', { connection: redis });
  onTestFinished(() => worker.close(true));
}

export async function expectCallsFinished(api, { commanding, sending, looking }) {
  const resultOf = async ({ runId }) => (await api.ended(runId)).result;
  expect(await resultOf(commanding)).toContain('its outcome is unknown');
  expect((await resultOf(sending)).match(/Question answered/g)).toHaveLength(1);
  // In a fixture that is more than a day old, the job's time is up.
  expect(await resultOf(looking)).toMatch(/(Shipped|timed out).*Child answered/s);
}
