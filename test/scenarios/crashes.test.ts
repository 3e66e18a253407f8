// Services as real processes, which are killed, stopped and frozen. Those that only stand by run in this one.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { initRepository, sh } from '../../services/worktree-provisioner/src/git/testing/fixtures.ts';
import { allRuns, answersIn, finish, lead, runOf } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { hangingCommand, webhookReceiver } from '../support/outside.ts';
import { allBut, prepareWorld } from '../support/world.ts';

/** A world in which `victim` is a process, and the other services, but for those `without`, run here. */
async function worldAround(victim, { without = [], ...options } = {}) {
  const world = await prepareWorld(options);
  const others = allBut(victim, ...without);
  const [process, { api }] = await Promise.all([world.launch(victim), world.inProcess(others)]);
  return { ...world, api, victim: process };
}

const UNKNOWN = expect.stringContaining('its outcome is unknown');

test('when an executor is killed, its command dies and is not run again, and finished calls stand', async () => {
  const world = await worldAround('run-executor');
  const { api, model, workspace } = world;
  const { command, started } = hangingCommand(workspace);
  const write = (path) => tool('write', { path, content: 'written' });
  const { runId } = await lead(world, write('before.txt'), tool('exec', { command }), write('after.txt'));
  const { died } = await started();
  sh(workspace, 'echo edited > before.txt');

  await world.victim.kill();
  await died;
  await world.inProcess(['run-executor']);

  const next = await model.next('Lead');
  expect(next.toolResults).toEqual([
    expect.stringContaining('before.txt'),
    UNKNOWN,
    expect.stringContaining('after.txt'),
  ]);
  expect(sh(workspace, 'cat starts.txt before.txt after.txt')).toBe('started\nedited\nwritten');
  next.reply('Done');
  expect(await api.ended(runId)).toMatchObject({ status: 'done' });
  expect(model.calls()).toHaveLength(2);
});

test('a spawn whose receipt its executor never saw makes one child', async () => {
  const world = await worldAround('run-executor', { without: ['spawn-admission'] });
  const { api, model, redis } = world;
  const admission = await world.inProcess(['spawn-admission']);
  await api.start('Lead');
  const call = await model.next('Lead');
  await admission.stop();
  call.reply(spawn('Ann'), yieldTurn());
  await expect.poll(() => redis.llen('{brood}:bull:spawn-admission-requests:wait')).toBe(1);

  await world.victim.kill();
  await world.inProcess(['spawn-admission']);
  const ann = await runOf(api, 'Ann');
  await world.inProcess(['run-executor']);
  await finish(world, 'Ann');

  const woken = await model.next('Lead');
  expect(woken.toolResults).toMatchObject([{ runId: ann.runId }, { status: 'yielded', pending: 1 }]);
  expect(answersIn(woken)).toEqual(['Ann done']);
  expect(await allRuns(api)).toHaveLength(2);
});

test('a spawn that reaches admission after its run was cancelled makes no child, and leaves nothing', async () => {
  const { model, redis, inProcess } = await prepareWorld();
  const { api, store } = await inProcess();
  const { runId, sessionKey } = await api.start('Lead');
  await model.next('Lead');
  await api.cancel(runId);

  const late = {
    from: 'spawns',
    runId,
    treeId: runId,
    sessionKey,
    reply: 1,
    spawns: [{ call: 0, args: { task: 'Ann' } }],
  };

  expect(await store.admission.ask(late)).toMatchObject({ code: 'run_ended' });
  expect(await allRuns(api)).toHaveLength(1);
  expect(await redis.keys('{brood}:stash:*')).toEqual([]);
});

test('a result is in the transcript once when the parent’s executor is killed before and after it is read', async () => {
  const world = await worldAround('run-executor');
  const { api, model } = world;
  const { runId, sessionKey } = await lead(world, spawn('Ann'));
  await model.next('Lead');
  expect(await finish(world, 'Ann')).toMatchObject({ deliveryStatus: 'pending' });

  await world.victim.kill();
  const second = await world.launch('run-executor');
  expect(answersIn(await model.next('Lead'))).toEqual(['Ann done']);
  await second.kill();
  await world.inProcess(['run-executor']);

  const last = await model.next('Lead');
  expect(answersIn(last)).toEqual(['Ann done']);
  last.reply('Done');
  expect(await api.ended(runId)).toMatchObject({ status: 'done' });
  expect((await api.history(sessionKey)).filter(({ kind }) => kind === 'results')).toHaveLength(1);
});

test('on SIGTERM an executor finishes the steps in progress, and passes its runs on', async () => {
  const world = await worldAround('run-executor', { config: { executor: { drainSeconds: 50 } } });
  const { api, model, victim, workspace } = world;
  const { runId } = await api.start('Lead');
  const inProgress = await model.next('Lead');

  const exited = victim.kill('SIGTERM');
  await expect.poll(async () => (await fetch(`${victim.api.url}/readyz`)).status).toBe(503);
  inProgress.reply(tool('exec', { command: 'echo ran | tee -a log.txt' }));
  await exited;

  expect(victim.child.exitCode).toBe(0);
  expect(await api.run(runId)).toMatchObject({ status: 'queued' });
  await world.inProcess(['run-executor']);
  const next = await model.next('Lead');
  expect(next.toolResults).toEqual([expect.stringContaining('ran')]);
  expect(await readFile(join(workspace, 'log.txt'), 'utf8')).toBe('ran\n');
  next.reply('Done');
  expect(await api.ended(runId)).toMatchObject({ status: 'done' });
});

test('a command that outlasts the drain is killed, and the next executor does not run it again', async () => {
  const world = await worldAround('run-executor');
  const { command, started } = hangingCommand(world.workspace);
  await lead(world, tool('exec', { command }));
  const { died } = await started();

  await Promise.all([world.victim.kill('SIGTERM'), died]);
  await world.inProcess(['run-executor']);

  expect((await world.model.next('Lead')).toolResults).toEqual([UNKNOWN]);
  expect(sh(world.workspace, 'cat starts.txt')).toBe('started');
});

test('an executor that is frozen past its lease commits nothing when it thaws, and kills its commands', async () => {
  const world = await worldAround('run-executor', { config: { executor: { leaseSeconds: 2 } } });
  const { api, model, victim, workspace } = world;
  const { command, started } = hangingCommand(workspace);
  const { runId, sessionKey } = await lead(world, tool('exec', { command, background: true }));
  const [{ died }, stale] = await Promise.all([started(), model.next('Lead')]);

  victim.child.kill('SIGSTOP');
  stale.reply('From the frozen one', tool('write', { path: 'stale.txt', content: '' }));
  await world.inProcess(['run-executor']);
  const takenOver = await model.next('Lead');
  victim.child.kill('SIGCONT');
  await died;
  await victim.kill('SIGTERM');
  takenOver.reply('From its successor');

  expect(await api.ended(runId)).toMatchObject({ status: 'done', result: 'From its successor' });
  expect(JSON.stringify(await api.history(sessionKey))).not.toContain('From the frozen one');
  expect(sh(workspace, 'ls')).toBe('alive\nstarts.txt');
});

test('a run that kills one executor after another fails, and takes none of their other runs with it', async () => {
  const world = await worldAround('run-executor');
  const { api, model } = world;
  // None of these finishes a step through the first three deaths.
  const bystanders = await Promise.all(Array.from({ length: 20 }, () => api.spawn('Bystander')));
  const { runId } = await lead(world, spawn('Poison'), yieldTurn());
  await api.reaches(runId, { status: 'waiting' });

  for (let executor = world.victim, deaths = 1; deaths <= 9; deaths++) {
    await model.next('Poison');
    await executor.kill();
    if (deaths === 3) model.on('Bystander', (call) => call.reply('Done'));
    if (deaths < 9) executor = await world.launch('run-executor');
  }
  await world.inProcess(['run-executor']);

  const { results } = await model.next('Lead');
  expect(results).toMatchObject([{ status: 'failed', error: expect.stringContaining('9 times in a row') }]);
  expect(model.calls('Poison')).toHaveLength(9);
  for (const one of bystanders) expect(await api.ended(one.runId)).toMatchObject({ status: 'done' });
}, 120_000);

test('a finished step clears the count of lost executors', async () => {
  const world = await worldAround('run-executor');
  const { runId } = await world.api.start('Lead');
  const takeovers = async () => JSON.parse(await world.redis.hget(`{brood}:run:${runId}`, 'state')).takeovers;
  await world.model.next('Lead');
  await world.victim.kill();
  await world.inProcess(['run-executor']);
  const again = await world.model.next('Lead');
  expect(await takeovers()).toBe(1);

  again.reply(tool('ls'));

  await world.model.next('Lead');
  expect(await takeovers()).toBe(0);
});

test('jobs with default options are each admitted once, though admission is killed with them in progress', async () => {
  const world = await worldAround('spawn-admission', { without: ['run-executor'] });
  const { queue } = await world.producer();
  const tasks = Array.from({ length: 300 }, (_, n) => `Task ${n}`);

  await queue.addBulk(tasks.map((task) => ({ name: 'spawn', data: { task } })));
  await expect.poll(() => world.redis.zcard('{brood}:runs:all'), { interval: 1 }).toBeGreaterThan(0);
  await world.victim.kill();
  await world.inProcess(['spawn-admission']);

  await expect.poll(() => queue.getCompletedCount()).toBe(tasks.length);
  const [runs, jobs] = await Promise.all([allRuns(world.api), queue.getCompleted()]);
  expect(runs.map(({ runId, task }) => [task, runId]).sort()).toEqual(
    jobs.map(({ data, returnvalue }) => [data.task, returnvalue.runId]).sort(),
  );
});

test('when the announcer is killed, a delivery in flight goes again under its id, and a wake is not lost', async () => {
  const hook = await webhookReceiver();
  await hook.listen();
  const world = await worldAround('completion-announcer', { config: { webhooks: { hook: hook.config } } });
  const { api, model } = world;
  const { runId } = await api.spawn('Outside', { deliverTo: { webhook: 'hook' } });
  await finish(world, 'Outside');
  const unanswered = await hook.next();

  await world.victim.kill();
  await api.reaches((await lead(world, spawn('Ann'), yieldTurn())).runId, { status: 'waiting' });
  await finish(world, 'Ann');
  await world.inProcess(['completion-announcer']);

  const again = await hook.next();
  expect([again.id, again.payload]).toEqual([unanswered.id, unanswered.payload]);
  again.answer(200);
  await api.reaches(runId, { deliveryStatus: 'delivered' });
  expect(answersIn(await model.next('Lead'))).toEqual(['Ann done']);
});

test('a request whose gateway is killed before it answers can be repeated, and takes effect once', async () => {
  const world = await worldAround('gateway', { without: ['spawn-admission'] });
  const post = ({ api }) => api.request('POST', '/v1/spawns', { task: 'Ann' }, { 'idempotency-key': 'key' });
  const unanswered = expect(post(world.victim)).rejects.toThrow();
  await expect.poll(() => world.redis.llen('{brood}:bull:spawn-admission-requests:wait')).toBe(1);

  await world.victim.kill();
  await unanswered;
  const second = await world.inProcess(['gateway', 'spawn-admission']);
  const { runId } = await runOf(second.api, 'Ann');

  expect(await post(second)).toMatchObject({ status: 202, body: { runId } });
  expect(await allRuns(second.api)).toHaveLength(1);
});

test('worktrees that the provisioner was making when it was killed are each made once', async () => {
  const world = await worldAround('worktree-provisioner', { files: { 'a.txt': 'alpha' } });
  const { api, model, redis, workspace } = world;
  sh(workspace, `${initRepository()}; git add .; git commit -qm first`);
  model.on('Ann', (call) => call.reply(call.toolResults[0] ?? tool('read', { path: 'a.txt' })));
  const names = ['a', 'b', 'c'];
  const receipts = await Promise.all(names.map((worktreeName) => api.spawn('Ann', { worktree: true, worktreeName })));
  await expect.poll(() => redis.hlen('{brood}:held:worktree-provisioner'), { interval: 1 }).toBeGreaterThan(0);

  await world.victim.kill();
  await world.inProcess(['worktree-provisioner']);

  for (const { runId } of receipts) expect(await api.ended(runId)).toMatchObject({ status: 'done', result: 'alpha' });
  expect(sh(workspace, 'ls .git/refs/brood/worktrees; git branch')).toBe('a\nb\nc\n* main');
});
