import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { allow, decide, pending } from '../support/approvals.ts';
import { moved } from '../support/history.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { webhookReceiver } from '../support/outside.ts';
import { startDurableRedis } from '../support/redis.ts';
import { prepareWorld, startWorld } from '../support/world.ts';

const note = (word) => tool('exec', { command: `echo ${word} >> ledger` });

test("a grandchild's calls wait through kill -9 of everything and a new configuration, and are made once or not at all", async () => {
  const server = await startDurableRedis();
  onTestFinished(server.stop);
  const world = await prepareWorld({ redisUrl: server.url, config: { tools: { ask: ['exec'] } } });
  const { model, settings, workspace } = world;
  let brood = await world.launch();
  const crash = async () => {
    await Promise.all([brood.kill(), server.kill()]);
    await server.restart();
  };
  model.on('top', (call) => (call.step === 0 ? call.reply(spawn('middle'), yieldTurn()) : call.reply('All done')));
  model.on('middle', (call) => (call.step === 0 ? call.reply(spawn('bottom'), yieldTurn()) : call.reply('Done')));
  const top = await brood.api.start('top');
  (await model.next('bottom')).reply(note('allowed'), note('denied'));
  const asked = await pending(brood.api, 2);

  await crash();
  settings.tools = { approvals: { timeoutSeconds: 1 } };
  // Without executors, the decisions are stored and nothing follows from them until after the next crash.
  brood = await world.launch('gateway');
  const admission = await world.launch('spawn-admission');
  expect(await pending(brood.api, 2)).toEqual(asked);
  await allow(brood.api, asked[0]);
  await decide(brood.api, asked[1], { decision: 'deny', message: 'No' });
  await admission.kill();
  await crash();

  brood = await world.launch();
  expect((await model.next('bottom')).toolResults[1]).toMatchObject({ code: 'approval_denied', message: 'No' });
  await crash();
  brood = await world.launch();
  (await model.next('bottom')).reply('Done');
  expect(await brood.api.ended(top.runId)).toMatchObject({ result: 'All done' });
  expect(readFileSync(join(workspace, 'ledger'), 'utf8')).toBe('allowed\n');

  await moved(world, asked[0].runId);
  const recorded = await brood.api.ok('GET', `/v1/approvals/${asked[0].id}`);
  expect(recorded).toMatchObject({ ...asked[0], status: 'allowed', decidedBy: 'admin', decidedAt: expect.any(Number) });
});

test('an allowed call that a crash cuts short is not made again', async () => {
  const world = await prepareWorld({ config: { tools: { ask: ['exec'] } } });
  const ledger = () => readFileSync(join(world.workspace, 'ledger'), 'utf8');
  const { api, kill } = await world.launch();
  await api.spawn('task');
  (await world.model.next('task')).reply(tool('exec', { command: 'echo made >> ledger; sleep 60' }));
  await allow(api, (await pending(api))[0]);
  await expect.poll(ledger).toBe('made\n');
  await kill();

  await world.inProcess();
  expect((await world.model.next('task')).toolResults[0]).toContain('its outcome is unknown');
  expect(ledger()).toBe('made\n');
});

test('a check is asked about again after an interruption, and after a crash that cuts it short', async () => {
  const hook = await webhookReceiver();
  await hook.listen();
  const world = await prepareWorld({ config: { tools: { ask: ['exec'] }, webhooks: { hook: hook.config } } });
  const ledger = () => readFileSync(join(world.workspace, 'ledger'), 'utf8');
  const brood = await world.launch();
  world.model.on('task', (call) => call.reply('Done'));
  const check = 'echo made >> ledger; sleep 60';
  const { runId, childSessionKey } = await brood.api.spawn('task', { check, deliverTo: { webhook: 'hook' } });
  const delivery = await hook.next();
  delivery.answer(200);
  expect(delivery.payload).toMatchObject({ type: 'approval', ...(await pending(brood.api))[0] });

  await brood.api.send(childSessionKey, 'One more thing', { queueMode: 'interrupt' });
  const again = await hook.next();
  again.answer(200);
  expect(again.payload).toMatchObject({ id: `${runId}.2`, args: { command: check } });
  await allow(brood.api, again.payload);
  await expect.poll(ledger).toBe('made\n');
  await brood.kill();

  const { api } = await world.inProcess();
  await decide(api, (await pending(api))[0], { decision: 'deny' });
  expect(await api.ended(runId)).toMatchObject({ status: 'failed', code: 'check_failed' });
  expect(ledger()).toBe('made\n');
});

test("a call that nobody decides is denied, and its wait does not count against the run's time", async () => {
  const { api, model } = await startWorld({ config: { tools: { ask: ['exec'], approvals: { timeoutSeconds: 4 } } } });
  const { runId } = await api.spawn('task', { runTimeoutSeconds: 3 });
  (await model.next('task')).reply(note('late'));
  const next = await model.next('task');
  expect(next.toolResults).toMatchObject([{ code: 'approval_expired' }]);
  expect((await decide(api, { id: `${runId}.1` }, { decision: 'allow' })).status).toBe(409);
  next.reply('Gave up');
  expect(await api.ended(runId)).toMatchObject({ status: 'done' });
});

test("a schedule's rules bind its runs, and a fork of a waiting session does not make that session's call", async () => {
  const { api, model, workspace } = await startWorld({ config: { schedules: { minIntervalSeconds: 1 } } });
  const tick = { task: 'tick', tools: { ask: ['exec'] } };
  const schedule = await api.ok('POST', '/v1/schedules', { cron: '* * * * * *', spawn: tick });
  const first = await model.next('tick');
  await api.ok('DELETE', `/v1/schedules/${schedule.scheduleId}`);
  first.reply(note('original'));
  const [asked] = await pending(api);

  await api.spawn('forked', { requesterSessionKey: asked.sessionKey, context: 'fork' });
  (await model.next(({ said }) => said.join().includes('forked'))).reply(note('fork'));
  const [, inherited] = await pending(api, 2);
  await allow(api, inherited);
  await model.next(({ said }) => said.join().includes('forked'));
  expect(readFileSync(join(workspace, 'ledger'), 'utf8')).toBe('fork\n');
  expect(await pending(api)).toEqual([asked]);
});
