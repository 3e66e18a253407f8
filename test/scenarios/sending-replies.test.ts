// A `sessions_send` that waits for its reply.
import { expect, test } from 'vitest';
import { tool, yieldTurn } from '../support/model.ts';
import { heard, hearing, send, startFamily, startWithIdleChild, step } from '../support/steering.ts';

test('holds no executor slot, and the reply is not delivered a second time', async () => {
  const { api, model, root, lead } = await startWithIdleChild({ executor: { slots: 1 } });

  const answered = step(model, lead, send('1', 'Why?', { timeoutSeconds: 600 }));
  (await model.next(hearing('Why?'))).reply('Because');
  const call = await answered;

  expect(call.toolResults).toMatchObject([{ status: 'ok', reply: 'Because', delivery: { status: 'delivered' } }]);
  expect(heard(call)).not.toContain('Because');
  call.reply('I see');
  expect(await api.ended(root.runId)).toMatchObject({ status: 'done', result: 'I see' });
  expect(await api.run(call.toolResults[0].runId)).toMatchObject({ deliveryStatus: 'delivered' });
});

test("to a steer takes the child's one completion", async () => {
  const { api, model, root, lead } = await startFamily(['Work']);
  const child = await model.next('Work');
  const answered = step(model, lead, send('1', 'Wrap up', { timeoutSeconds: 600 }));
  await api.reaches(root.runId, { waitingFor: 'calls' });

  (await step(model, child, tool('ls'))).reply('Wrapped');

  expect(await answered).toMatchObject({ toolResults: [{ reply: 'Wrapped' }], results: [] });
  expect((await step(model, await answered, yieldTurn())).toolResults).toMatchObject([{ status: 'nothing_pending' }]);
});

test('that comes too late leaves it to be delivered', async () => {
  const { model, lead } = await startWithIdleChild();

  const gaveUp = await step(model, lead, send('1', 'Why?', { timeoutSeconds: 0.05 }));
  expect(gaveUp.toolResults).toMatchObject([{ status: 'accepted', delivery: { status: 'pending' } }]);
  (await model.next(hearing('Why?'))).reply('Because');

  expect((await step(model, gaveUp, yieldTurn())).results).toMatchObject([{}, { result: 'Because' }]);
});

test('over HTTP gives it to the caller, and to the session only if the caller has given up', async () => {
  const { api, model, root, lead, asRoot } = await startWithIdleChild();
  lead.reply('Done');
  await api.ended(root.runId);

  const answered = asRoot('sessions_send', { sessionKey: '1', message: 'Why?', timeoutSeconds: 50 });
  (await model.next('Work')).reply('In time');
  expect(await answered).toMatchObject({ status: 'ok', reply: 'In time' });
  const gaveUp = await asRoot('sessions_send', { sessionKey: '1', message: 'How?', timeoutSeconds: 0.05 });
  expect(gaveUp).toMatchObject({ status: 'accepted', delivery: { status: 'pending' } });
  (await model.next('Work')).reply('Too late');

  expect((await model.next('Lead')).results.map(({ result }) => result)).toEqual(['Worked', 'Too late']);
});
