import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, inject, onTestFinished, test, vi } from 'vitest';
import { scratch } from '../../packages/remote/src/testing/fixtures.ts';
import { lead } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { exec, MODEL_KEY, noCloud, PLACED, prepareWorldWith, startCloud } from '../support/placement.ts';
import { makeKey, startSshd } from '../support/sshd.ts';

/** `proof` is a command that succeeds only on the machine. `machines` lists what the provider holds. */
async function wholeLife(profile, proof, machines) {
  const world = await prepareWorldWith(profile, { idleMinutes: 0.005 });
  const { model, work, inRepository, redisUrl } = world;
  vi.stubEnv('REDIS_URL', redisUrl).stubEnv('OPENAI_API_KEY', MODEL_KEY);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { api } = await world.inProcess();
  await lead({ api, model }, spawn('Ann', { ...PLACED, worktreeName: 'fix' }), yieldTurn());

  const ann = await work(
    'Ann',
    tool('write', { path: 'a.txt', content: 'edited\n' }),
    tool('write', { path: 'test.sh', content: `${proof} && grep -q edited a.txt && echo passed` }),
    exec(String.raw`sh test.sh > result; git add .; git commit -qm tested; printf '\000\001\377' > image.bin`),
    exec('env; cat .git/config'),
  );
  const environment = ann.toolResults.at(-1);
  expect(environment).toContain('PATH=');
  for (const secret of [MODEL_KEY, redisUrl]) expect(environment).not.toContain(secret);
  ann.reply(spawn('Bob'), yieldTurn());
  (await work('Bob', exec('sh test.sh > by-bob'))).reply('Done');
  expect(machines()).toHaveLength(1);
  (await model.next('Ann')).reply('Fixed');

  const [{ worktree, status, runId: first }] = (await model.next('Lead')).results;
  expect({ status, ...worktree }).toMatchObject({ status: 'done', head: inRepository('git rev-parse brood/fix') });
  expect(worktree.error).toBeUndefined();
  expect(inRepository('git show brood/fix:result brood/fix:a.txt; cat a.txt')).toBe('passed\nedited\nfirst');
  expect([...readFileSync(join(worktree.path, 'image.bin'))]).toEqual([0, 1, 255]);
  expect(readFileSync(join(worktree.path, 'by-bob'), 'utf8')).toBe('passed\n');

  await expect.poll(machines).toEqual([]);
  const { runId } = await api.send((await api.run(first)).sessionKey, 'Again');
  const again = await work('Ann', exec('sh test.sh; git log -2 --format=%s; od -An -tx1 image.bin'));
  expect(again.toolResults[0]).toMatch(/passed\nAnn\ntested\n 00 01 ff/);
  again.reply('Done');
  await api.ended(runId);
  await expect.poll(machines).toEqual([]);
}

const LIFE = 'a child and its child work there, the work comes back, and an idle machine is replaced';
const lines = (program, ...args) => execFileSync(program, args, { encoding: 'utf8' }).split('\n').filter(Boolean);

describe.skipIf(noCloud)(noCloud ?? 'over ssh', () => {
  const proof = '[ "$ON_TEST_HOST" ]';

  test(`a pool: ${LIFE}`, async () => {
    const { identityFile, folder, endpoint, dir, stop } = await startSshd();
    onTestFinished(stop);
    const slots = () => lines('find', dir, '-maxdepth', '4', '-type', 'l');
    await wholeLife({ provider: 'ssh', identityFile, folder, hosts: [endpoint] }, proof, slots);
  });

  test(`a command: ${LIFE}`, async () => {
    const cloud = await startCloud();
    await wholeLife(cloud.profile, proof, cloud.machines);
    expect(cloud.made()).toHaveLength(2);
  });
});

const noDocker = inject('dockerAnswers') ? noCloud : 'Docker does not answer';

describe.skipIf(noDocker)(noDocker ?? 'on Docker', () => {
  const example = join(import.meta.dirname, '../../infra/placement');
  const image = 'brood-worker:scenario';
  const proof = '[ -f /.dockerenv ] && [ $(id -un) = node ]';
  const containers = () => lines('docker', 'ps', '-aq', '--filter', 'label=brood.test=scenario');
  beforeAll(() => void lines('docker', 'build', '-q', '--label', 'brood.test=scenario', '-t', image, example));

  test(`a container: ${LIFE}`, () => wholeLife({ provider: 'docker', image }, proof, containers));

  test(`the example command: ${LIFE}`, async () => {
    const identityFile = join(scratch(), 'identity');
    const { DOCKER_HOST } = process.env;
    const env = { IMAGE: image, PUBLIC_KEY: makeKey(identityFile), ...(DOCKER_HOST && { DOCKER_HOST }) };
    const profile = { provider: 'command', command: [join(example, 'machines.sh')], identityFile, env };
    await wholeLife(profile, proof, containers);
  });
});
