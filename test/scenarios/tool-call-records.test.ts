import { expect, test } from 'vitest';
import {
  answerWithWhatWasHeard,
  expectCallsFinished,
  leaveCallsInFlight,
  WITH_QUEUE_TOOL,
} from '../redis/calls-in-flight.ts';
import { tool } from '../support/model.ts';
import { allBut, prepareWorld } from '../support/world.ts';

test('calls that were under way get their true results after a restart that denies their tools', async () => {
  const world = await prepareWorld({ config: WITH_QUEUE_TOOL });
  const first = await world.inProcess();
  const runs = await leaveCallsInFlight(world, first.api);
  await first.stop();

  answerWithWhatWasHeard(world);
  const { api } = await world.inProcess(undefined, { tools: { deny: ['exec', 'sessions_send', 'lookup'] } });

  await expectCallsFinished(api, runs);
});

test('a call that had not started when its executor was lost is made', async () => {
  const { model, inProcess, launch } = await prepareWorld();
  const { api } = await inProcess(allBut('run-executor'));
  const doomed = await launch('run-executor');
  const { sessionKey } = await api.start('Work');
  (await model.next()).reply(tool('exec', { command: 'sleep 600' }), tool('write', { path: 'a.txt', content: 'A' }));
  await expect.poll(() => api.history(sessionKey)).toHaveLength(2);

  await doomed.kill();
  await inProcess(['run-executor']);

  expect((await model.next()).toolResults).toEqual([
    expect.stringContaining('unknown'),
    expect.stringContaining('a.txt'),
  ]);
});
