// Scripts stand in for old programs, and print what the real ones do.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { launchProblem, versionProblem } from '../../packages/machines/src/local/bubblewrap-advice.ts';
import { prepareWorld } from '../support/world.ts';
import { cliIn, failure, startNode } from './processes.ts';

const CHECK = join(import.meta.dirname, '../../infra/check-programs.js');

async function hostWith(programs) {
  const world = await prepareWorld();
  const bin = join(world.folder, 'bin');
  await mkdir(bin);
  for (const [name, script] of Object.entries(programs)) {
    await writeFile(join(bin, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  }
  const env = { PATH: `${bin}:${process.env.PATH}` };
  return { ...world, ...(await cliIn(world, env)), bin, env, setUp: () => startNode([CHECK], { env }) };
}

test('set-up, start-up and doctor refuse Redis 6, and say what to run', async () => {
  const { brood, setUp } = await hostWith({ 'redis-server': 'echo Redis server v=6.0.16 sha=00000000:0 bits=64' });
  const [checked, up, doctor] = await Promise.all([setUp(), brood(['up', '--port', '0']), brood(['doctor'])]);

  expect([checked.code, doctor.code]).toEqual([1, 1]);
  expect(up).toMatchObject(failure('redis-server is too old'));
  for (const text of [checked.stderr, up.stderr, doctor.stdout]) {
    expect(text).toMatch(/needs Redis 7 or later; this is 6\.0\.16.* sudo apt-get install -y redis$/m);
  }
});

test.runIf(process.platform === 'linux')('they all warn of an unsafe bubblewrap, and say what to run', async () => {
  const { brood, setUp, redisUrl, configFile } = await hostWith({ bwrap: 'echo bubblewrap 0.9.0' });
  const flags = ['--redis', redisUrl, '--config', configFile];
  const up = brood(['up', '--port', '0', ...flags]);
  const [checked, doctor] = await Promise.all([setUp(), brood(['doctor', ...flags]), up.prints('CVE')]);

  expect(checked.code).toBe(0);
  for (const text of [checked.stderr, up.output.stderr, doctor.stdout]) {
    expect(text).toMatch(/bubblewrap 0\.9\.0 .*CVE-2026-87766.* --branch v0\.12\.0 /);
  }
});

test('bubblewrap is safe from 0.12.0 on, and the commands that build it are valid shell', () => {
  const problemOf = (version) => versionProblem(`bubblewrap ${version}\n`, true);
  expect(['0.6.1', '0.9.0', '0.11.2', '0.12.0', '0.13.1', '1.0'].filter(problemOf)).toEqual([
    '0.6.1',
    '0.9.0',
    '0.11.2',
  ]);
  const command = problemOf('0.9.0').commands.join(' && ');
  expect(command).toContain('profile brood-bwrap "/usr/local/bin/bwrap"');
  expect(spawnSync('sh', ['-n', '-c', command]).status).toBe(0);
});

test("under AppArmor's restriction, the commands write a profile for that bubblewrap and load it", async () => {
  const { bin, env, folder } = await hostWith({ bwrap: '', sudo: 'echo "$@" >>ran; cat >>ran' });
  const { commands } = launchProblem(join(bin, 'bwrap'), 'bwrap: setting up uid map: Permission denied', true);

  execFileSync('sh', ['-c', commands.join(' && ')], { env, cwd: folder, input: '' });

  expect((await readFile(join(folder, 'ran'), 'utf8')).trim().split('\n')).toEqual([
    'tee /etc/apparmor.d/brood-bwrap',
    'abi <abi/4.0>,',
    'include <tunables/global>',
    `profile brood-bwrap "${bin}/bwrap" flags=(unconfined) { userns, }`,
    'apparmor_parser -r /etc/apparmor.d/brood-bwrap',
  ]);
});
