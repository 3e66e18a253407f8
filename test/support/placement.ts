// A Brood with a cloud: the `command` provider on a real sshd, whose steps a test can hold up.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { SERVICES } from '../../packages/cli/src/services.ts';
import { noSandbox } from '../../packages/machines/test/fixture.ts';
import { scratch } from '../../packages/remote/src/testing/fixtures.ts';
import { initRepository, sh } from '../../services/worktree-provisioner/src/git/testing/fixtures.ts';
import { tool } from './model.ts';
import { noSshd, startSshd } from './sshd.ts';
import { prepareWorld } from './world.ts';

/** Why the tests that need a cloud are skipped, if they are. */
export const noCloud = noSshd ?? noSandbox;
export const MODEL_KEY = 'a-made-up-model-key';
export const PLACED = { visible: true, worktree: true, placement: { kind: 'profile', profileId: 'cloud' } };
export const allBut = (service) => Object.keys(SERVICES).filter((name) => name !== service);
export const exec = (command) => tool('exec', { command });

export async function startCloud() {
  const dir = scratch();
  const gate = (step) => `if mv ${dir}/hold-${step} ${dir}/held-${step} 2>/dev/null; then
    while [ -e ${dir}/held-${step} ]; do sleep 0.05; done
  fi`;
  for (const folder of ['bin', 'machines']) mkdirSync(join(dir, folder));
  writeFileSync(join(dir, 'bin/git'), `#!/bin/sh\n${gate('git')}\nexec ${sh(dir, 'command -v git')} "$@"`, {
    mode: 0o755,
  });
  const sshd = await startSshd({ settings: [`ForceCommand PATH=${dir}/bin:$PATH; eval "$SSH_ORIGINAL_COMMAND"`] });
  onTestFinished(() => sshd.stop());
  const { identityFile, folder, endpoint } = sshd;
  const script = `case $1 in
    create) ${gate('create')}
      [ ! -e ${dir}/broken ] || { echo 'no quota' >&2; exit 1; }
      echo "$2 $3 $4" >> ${dir}/made; touch ${dir}/machines/$2; echo '${JSON.stringify(endpoint)}' ;;
    destroy) ${gate('destroy')}
      rm -rf ${folder}/$2 ${dir}/machines/$2 ;;
    list) ls ${dir}/machines ;;
    esac`;
  const machineClasses = { standard: {}, large: { systems: ['linux', 'macos'], cpus: 8 } };
  const touch = (name) => writeFileSync(join(dir, name), '');
  const machines = () => readdirSync(join(dir, 'machines'));
  touch('made');
  return {
    sshd,
    profile: { provider: 'command', command: ['sh', '-c', script, 'cloud'], identityFile, folder, machineClasses },
    machines,
    /** Every machine that there has been, as its name, system and class. */
    made: () => [...new Set(readFileSync(join(dir, 'made'), 'utf8').split('\n').filter(Boolean))],
    add: (name) => touch(`machines/${name}`),
    lose: (name) => sh(dir, `rm -rf ${folder}/${name} machines/${name}`),
    breakDown: () => touch('broken'),
    repair: () => rmSync(join(dir, 'broken')),
    emptied: () => expect.poll(() => [...machines(), ...(existsSync(folder) ? readdirSync(folder) : [])]).toEqual([]),
    /** Holds up the next `create`, `destroy`, or `git` on a machine. */
    hold(step) {
      touch(`hold-${step}`);
      const held = join(dir, `held-${step}`);
      return { reached: () => expect.poll(() => existsSync(held)).toBe(true), letGo: () => rmSync(held) };
    },
  };
}

/** A world whose workspace is a repository, with `profile` as the profile "cloud". No service runs yet. */
export async function prepareWorldWith(profile, { profiles = {}, ...settings } = {}, config = {}) {
  const world = await prepareWorld({
    files: { 'a.txt': 'first\n' },
    config: {
      models: { providers: { local: { apiKey: MODEL_KEY } } },
      cloudWorkers: { profiles: { cloud: profile, ...profiles }, ...settings },
      ...config,
    },
  });
  const inRepository = (script) => sh(world.workspace, script);
  inRepository(`${initRepository()}; git add .; git commit -qm first`);
  /** Has the model that works on `task` make these calls. Resolves to its next request. */
  async function work(task, ...calls) {
    (await world.model.next(task)).reply(...calls);
    return world.model.next(task);
  }
  return { ...world, inRepository, work };
}

/** With a cloud, and these services running in this process. */
export async function startPlacing({ services = undefined, config = {}, ...settings } = {}) {
  const cloud = await startCloud();
  const world = await prepareWorldWith(cloud.profile, settings, config);
  return { ...world, cloud, api: (await world.inProcess(services)).api };
}
