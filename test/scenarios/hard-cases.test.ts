// Faults that sub-agent systems are prone to, end to end. Those that take real time run only on request:
//   BROOD_SLOW_TESTS=1 npx vitest run test/scenarios/hard-cases.test.ts
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { processesWith, testAgent } from '../../services/run-executor/src/acp/testing/index.ts';
import { initRepository, sh } from '../../services/worktree-provisioner/src/git/testing/fixtures.ts';
import { answersIn, finish, lead, runOf } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startDurableRedis } from '../support/redis.ts';
import { prepareWorld, startWorld } from '../support/world.ts';

test('a timeout that is given as text holds as that many seconds', async () => {
  const world = await startWorld();
  await lead(world, spawn('Hang', { runTimeoutSeconds: '1' }), yieldTurn());

  const { results } = await world.model.next('Lead');

  expect(results).toMatchObject([{ status: 'timeout', error: expect.stringContaining(' 1 s') }]);
});

test("a provider that is strict about schemas loads every tool, an operator's own too", async () => {
  const id = { type: 'string', pattern: '\\d+', maxLength: 1e6 };
  const parameters = { type: 'object', properties: { id }, anyOf: [{ required: ['id'] }] };
  const queueTools = { lookup: { description: 'Looks an order up.', queue: 'orders', parameters } };
  const { api, model } = await startWorld({ config: { queueTools } });
  await api.start('Work');
  const call = await model.next();

  const isRejected = ({ function: { parameters } }) =>
    ['anyOf', 'oneOf', 'allOf'].some((union) => union in parameters) ||
    /"pattern":"[^^]|"maxLength":\d{4}/.test(JSON.stringify(parameters));

  expect(call.toolNames).toEqual(expect.arrayContaining(['lookup', 'sessions_spawn']));
  expect(call.body.tools.filter(isRejected)).toEqual([]);
});

test('a child that is at work when its sibling fails finishes, and the parent gets both outcomes', async () => {
  const world = await startWorld();
  await lead(world, spawn('Ann'), spawn('Bob'), yieldTurn());
  const [ann, bob] = await Promise.all(['Ann', 'Bob'].map((task) => world.model.next(task)));

  ann.fail(400);
  await runOf(world.api, 'Ann', { status: 'failed' });
  bob.reply('Bob done');

  expect((await world.model.next('Lead')).results).toMatchObject([{ status: 'failed' }, { result: 'Bob done' }]);
});

test('commits, a change of branch and untracked files all come back after cleanup "delete"', async () => {
  const { api, model, workspace } = await startWorld({ files: { 'a.txt': 'first' } });
  sh(workspace, `${initRepository()}; git add .; git commit -qm first`);
  const command = `echo second > a.txt; git commit -qam second; git switch -qc side
    echo third > a.txt; git commit -qam third; echo draft > b.txt`;
  const { runId, childSessionKey } = await api.spawn('Ann', { worktree: true, cleanup: 'delete' });
  (await model.next('Ann')).reply(tool('exec', { command }));
  (await model.next('Ann')).reply('Done');
  const { worktree } = await api.ended(runId);
  await expect.poll(() => existsSync(worktree.path)).toBe(false);

  await api.send(childSessionKey, 'Again');
  const look = 'git branch --show-current; git log --format=%s; git status --short; cat b.txt';
  (await model.next('Ann')).reply(tool('exec', { command: look }));

  expect((await model.next('Ann')).toolResults[0]).toContain('side\nAnn\nthird\nsecond\nfirst\ndraft');
});

describe.runIf(process.env.BROOD_SLOW_TESTS)('given real time', { timeout: 300_000 }, () => {
  test('Brood says that it is not ready while Redis is stopped for 30 seconds, then resumes unaided', async () => {
    const server = await startDurableRedis();
    onTestFinished(server.stop);
    const { model, launch } = await prepareWorld({ redisUrl: server.url });
    const { api } = await launch();
    const readiness = () => fetch(`${api.url}/readyz`);
    const { runId } = await lead({ api, model }, spawn('Ann'), yieldTurn());
    const ann = await model.next('Ann');
    await api.reaches(runId, { status: 'waiting' });

    await server.kill();
    await expect.poll(async () => (await readiness()).status).toBe(503);
    await sleep(30_000);
    const stopped = await readiness();
    expect([stopped.status, await stopped.text()]).toEqual([503, expect.stringMatching(/redis/i)]);
    await server.restart();

    await expect.poll(async () => (await readiness()).status).toBe(200);
    ann.reply('Ann done');
    const woken = await model.next('Lead');
    woken.reply(answersIn(woken).join());
    expect(await api.ended(runId)).toMatchObject({ status: 'done', result: 'Ann done' });
  });

  test('a result waits for a parent that is busy for two minutes', async () => {
    const world = await startWorld();
    const { runId } = await lead(world, spawn('Ann'));
    const busy = await world.model.next('Lead');
    await finish(world, 'Ann');

    await sleep(120_000);
    busy.reply(tool('ls'));

    const next = await world.model.next('Lead');
    next.reply(answersIn(next).join());
    expect(await world.api.ended(runId)).toMatchObject({ status: 'done', result: 'Ann done' });
  });

  test('fifty runs of a harness that leaves a daemon behind leave no process', async () => {
    const config = ({ folder }) => ({
      acp: { allowedAgents: ['coder'], agents: { coder: testAgent(join(folder, 'home')) } },
      agents: { defaults: { sandbox: { mode: 'off' } } },
    });
    const { api, folder } = await startWorld({ config });
    const home = join(folder, 'home');
    mkdirSync(home);

    const inTurn = async () => {
      for (let count = 0; count < 10; count++) {
        const { runId } = await api.spawn('daemon\nsay Done', { runtime: 'acp', agentId: 'coder' });
        expect(await api.ended(runId)).toMatchObject({ status: 'done', result: expect.stringContaining('Done') });
      }
    };
    await Promise.all(Array.from({ length: 5 }, inTurn));

    await expect.poll(() => processesWith(home)).toEqual([]);
  });
});
