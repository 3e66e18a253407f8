import { expect, test } from 'vitest';
import { validate } from '../validation/validate.ts';
import { cloudWorkersSchema, describeProfile, resolveMachineChoice } from './placement.ts';

const parse = (profile) => validate(cloudWorkersSchema, { profiles: { p: profile } });
const profileOf = (profile) => parse(profile).value.profiles.p;

const cloud = {
  provider: 'command',
  command: ['/opt/cloud.sh'],
  env: { TOKEN: 'a made-up token' },
  identityFile: '/keys/id',
  defaultMachineClass: 'large',
  machineClasses: { small: { cpus: 1 }, large: { cpus: 8 }, 'mac.m2': { systems: ['macos'] } },
};
const pool = (hostKey) => ({ provider: 'ssh', identityFile: '/keys/id', hosts: [{ host: 'h', user: 'u', hostKey }] });

test('omitted selectors take the defaults, and others must be offered together', () => {
  const resolve = (wanted) => resolveMachineChoice(profileOf(cloud), wanted);
  expect(resolve({}).value).toEqual({ os: 'linux', machineClass: 'large' });
  expect(resolve({ os: 'macos' }).value).toEqual({ os: 'macos', machineClass: 'mac.m2' });
  expect(resolve({ os: 'windows' }).error).toBe('placement.os: "windows" is not offered (systems: linux, macos).');
  expect(resolve({ os: 'macos', machineClass: 'small' }).error).toContain('"small" is not offered on macos');
  expect(resolve({ machineClass: 'constructor' }).ok).toBe(false);
  expect(resolveMachineChoice(profileOf({ ...cloud, disabledReason: 'no budget' }), {}).error).toContain('no budget');
});

test('the catalogue holds what is offered and no setting', () => {
  expect(describeProfile(profileOf(cloud))).toEqual({
    provider: 'command',
    available: true,
    defaults: { os: 'linux', machineClass: 'large' },
    systems: ['linux', 'macos'],
    machineClasses: [
      { id: 'small', systems: ['linux'], cpus: 1 },
      { id: 'large', systems: ['linux'], cpus: 8 },
      { id: 'mac.m2', systems: ['macos'] },
    ],
  });
});

test('a host key may be pasted from a .pub file or from known_hosts', () => {
  for (const line of ['ssh-ed25519 AAAAC3Nz root@h\r\n', '[h]:22 ssh-ed25519 AAAAC3Nz']) {
    expect(profileOf(pool(line)).hosts[0].hostKey).toBe('ssh-ed25519 AAAAC3Nz');
  }
});

test.each([
  [pool(undefined), 'hosts[0].hostKey'],
  [pool('SHA256:abc'), 'must be a public key'],
  [{ ...pool(''), hosts: [] }, 'hosts: must not be empty'],
  [{ ...cloud, defaultOs: 'plan9' }, 'defaultOs: "plan9" is not offered'],
  [{ provider: 'docker', image: 'i', defaultMachineClass: 'huge' }, 'defaultMachineClass: "huge" is not offered'],
])('a wrong profile is refused by its key: %#', (profile, error) => {
  expect(parse(profile).error).toContain(error);
});
