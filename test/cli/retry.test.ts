import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { allRuns, runOf } from '../support/delegation.ts';
import { spawn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';
import { cliIn, failure } from './processes.ts';

test('a batch that is run again says what failed, retries it when told to, and follows the retries', async () => {
  const world = await startWorld();
  const { brood, json } = await cliIn(world);
  await writeFile(join(world.workspace, 'tasks.jsonl'), '{"task":"Good"}\n{"task":"Bad"}\n');
  const batch = ['spawn', '--from', 'tasks.jsonl'];
  world.model.on('Good', (call) => call.reply('Fine'));
  world.model.on('Bad', (call) => call.fail(400, 'no such thing'));
  await brood([...batch, '--wait']);

  const again = await brood(batch);
  expect(again).toMatchObject({ code: 1, stdout: expect.stringMatching(/^2\t\S+\tfailed\t.*no such thing/m) });
  expect(again.stderr).toContain('1 task did not finish. Add --retry');

  expect(await brood([...batch, '--retry', '--wait'])).toMatchObject({ code: 1 });
  world.model.on('Bad', (call) => call.reply('Mended'));
  const [, mended] = await json([...batch, '--retry', '--wait']);
  expect(mended).toMatchObject({ result: 'Mended' });
  expect((await json(batch))[1]).toMatchObject({ runId: mended.runId, status: 'done' });
  expect(await allRuns(world.api)).toHaveLength(4);
});

test('retry takes runs by name or by filter, parents first, and each once', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { brood, json } = await cliIn(world);
  const parent = await api.spawn('Lead');
  (await model.next('Lead')).reply(spawn('Ann'));
  (await model.next('Ann')).fail(400);
  const child = await runOf(api, 'Ann', { status: 'failed' });
  (await model.next('Lead')).fail(400);
  await api.ended(parent.runId);
  const spent = await api.spawn('Spend', { budget: { tokens: 10 } });
  await api.ended(spent.runId);

  const all = await brood(['retry', '--all', '--json']);

  expect(all).toMatchObject({ code: 1, stderr: expect.stringMatching(/2 runs retried.*larger budget/s) });
  const accepted = JSON.parse(all.stdout).filter(({ status }) => status === 'accepted');
  expect(accepted.map(({ retryOf }) => retryOf)).toEqual([parent.runId, child.runId]);
  expect(await json(['retry', '--tree', parent.runId])).toEqual([]);
  model.on('Spend', (call) => call.reply('Spent'));
  const raised = await json(['retry', spent.runId.slice(0, 8), '--max-tokens', '90000', '--wait']);
  expect(raised).toMatchObject({ result: 'Spent' });
  expect(await json(['show', 'last'])).toMatchObject({ runId: raised.runId });
  expect(await brood(['retry'])).toMatchObject(failure('give either runs, or --all'));
});
