import { withdrawMessage } from '@brood/shared';
import { expect, test } from 'vitest';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { heard } from '../support/steering.ts';
import { streamTo } from '../support/streaming.ts';
import { startWorld } from '../support/world.ts';

const pathOf = (key) => `/v1/sessions/${encodeURIComponent(key)}/pending`;
const pending = async (api, key) => (await api.ok('GET', pathOf(key))).messages;
const listed = async (api, key) => (await pending(api, key)).map(({ mode, text }) => `${mode}: ${text}`);
const withdraw = (api, { sessionKey, messageId }) => api.request('DELETE', `${pathOf(sessionKey)}/${messageId}`);

test('steers and follow-ups are listed until they are read, and one that is withdrawn never is', async () => {
  const { api, model } = await startWorld();
  const { sessionKey, runId } = await api.start('Work');
  const first = await model.next();
  const dropped = await api.send(sessionKey, 'Later', { queueMode: 'collect' });
  await api.send(sessionKey, 'Merged', { queueMode: 'collect' });
  const wrong = await api.send(sessionKey, 'Use tabs');
  const right = await api.send(sessionKey, 'Use spaces');
  const steers = ['steer: Use tabs', 'steer: Use spaces'];
  expect(await listed(api, sessionKey)).toEqual([...steers, 'followup: Later', 'followup: Merged']);

  expect((await withdraw(api, wrong)).body).toEqual({ messageId: wrong.messageId, withdrawn: true });
  await withdraw(api, dropped);
  expect(await api.run(dropped.runId)).toMatchObject({ status: 'cancelled', code: 'withdrawn' });
  await expect.poll(() => listed(api, sessionKey)).toEqual(['steer: Use spaces', 'followup: Merged']);
  first.reply(tool('read', { path: 'a.txt' }));
  const second = await model.next();
  expect(second.said.at(-1)).toBe('Use spaces');
  expect(await withdraw(api, right)).toMatchObject({ status: 409, body: { code: 'not_pending' } });

  // Without its only steer, the run ends on the answer that it was writing.
  await withdraw(api, await api.send(sessionKey, 'Use tabs after all'));
  second.reply('Worked');
  expect(await api.ended(runId)).toMatchObject({ status: 'done', result: 'Worked' });
  const all = heard(await model.next());
  expect(all).toMatch(/Use spaces.*Merged/s);
  expect(all).not.toMatch(/Use tabs|Later/);
  expect(await pending(api, sessionKey)).toEqual([]);
});

test("a guest sees an admin's messages and the reply so far, and withdraws only her own", async () => {
  const { api, as, brood, model } = await startWorld();
  const guest = await as('guest', { workspace: 'shared' });
  const { sessionKey } = await guest.ok('POST', '/v1/sessions', {});
  const events = await guest.events(sessionKey);
  const { runId } = await api.send(sessionKey, 'From the admin');
  await events.until(({ message }) => message?.text === 'From the admin');
  await streamTo(brood, runId, await model.next(), 'Once upon');
  await events.until(({ type }) => type === 'delta');
  const late = await guest.events(sessionKey);
  await late.until(({ type }) => type === 'snapshot');
  expect(late.seen).toMatchObject([{ type: 'delta', offset: 0, text: 'Once upon' }, { type: 'snapshot' }]);

  const steer = await api.send(sessionKey, 'Be brief');
  await late.until(({ type }) => type === 'pending');
  expect((await withdraw(guest, steer)).body).toMatchObject({ code: 'not_controller' });
  expect((await withdraw(guest, await guest.send(sessionKey, 'Mine'))).status).toBe(200);

  await api.cancel(runId);
  await expect.poll(() => listed(guest, sessionKey)).toEqual(['note: Be brief']);
  expect((await guest.history(sessionKey)).at(-1)).toMatchObject({ kind: 'stop', status: 'cancelled' });
  await withdraw(api, steer);
  await api.send(sessionKey, 'Again');
  expect(heard(await model.next())).not.toMatch(/Be brief|Mine/);
});

test('a withdrawal is not committed once its message has been passed on to another run', async () => {
  const { api, brood, model } = await startWorld();
  const { store } = brood;
  const { sessionKey } = await api.start('Work');
  await model.next();
  const first = await api.send(sessionKey, 'First', { queueMode: 'collect' });
  const merged = await api.send(sessionKey, 'Merged', { queueMode: 'collect' });
  const [session, inbox] = [await store.records.session(sessionKey), await store.records.inbox(first.runId)];
  await withdraw(api, first);
  await expect.poll(() => listed(api, sessionKey)).toEqual(['followup: Merged']);

  // As if the session had been read before its run ended, and the inbox before its mail was passed on.
  const change = store.change();
  withdrawMessage(change, session, [{ run: await store.records.run(first.runId), inbox }], merged.messageId, 'admin');
  expect(await store.commit(change)).toMatchObject({ conflict: 'record' });
});

test('a message for which a run was woken cannot be withdrawn', async () => {
  const { api, model } = await startWorld();
  await api.start('Lead');
  (await model.next('Lead')).reply(spawn('Ask'), yieldTurn());
  model.on('Lead', (call) => call.reply(yieldTurn()));
  (await model.next('Ask')).reply(yieldTurn({ waitFor: 'message' }));
  const { runId, sessionKey } = (await api.ok('GET', '/v1/runs')).runs.find(({ task }) => task === 'Ask');
  await api.reaches(runId, { waitingFor: 'message' });
  // The follow-up holds the session's turn, so the woken run cannot read yet.
  await api.send(sessionKey, 'Meanwhile', { queueMode: 'followup' });
  const busy = await model.next('Ask');
  const answer = await api.send(sessionKey, 'Go on');

  expect(await pending(api, sessionKey)).toMatchObject([{ text: 'Go on', runId, withdrawable: false }]);
  expect((await withdraw(api, answer)).body).toMatchObject({ code: 'not_pending' });
  busy.reply('Done');
  expect((await model.next('Ask')).said.at(-1)).toContain('Go on');
});
