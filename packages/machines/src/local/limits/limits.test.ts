import { beforeEach, expect, test } from 'vitest';
import { noSandbox, open, scratch, sleeper } from '../../../test/fixture.ts';

beforeEach(({ skip }) => skip(noSandbox !== undefined, noSandbox));

const limitedTo = (limits) => open({ root: scratch().root, sandbox: { network: false, limits } });

test('/tmp, HOME and /dev/shm share one limit, and no other place in memory can be written', async () => {
  const { sh } = limitedTo({ tempMb: 4 });
  const fill = (path) => `head -c 1500K /dev/zero > ${path}`;
  expect(await sh(`${fill('/tmp/a')} && ${fill('~/a')}`)).toBe('');
  expect(await sh(fill('/dev/shm/a'))).toMatch(/\[Temporary space.* 4 MB .*sandbox.limits.tempMb.\]\n$/);
  expect(await sh(`rm /dev/shm/a; ${fill('/tmp/b')} || { rm /tmp/b; exit 1; }`)).toContain('sandbox.limits.tempMb');
  expect(await sh('false')).toBe('');
  const writable = await sh(`awk '$3 == "tmpfs" && $4 ~ /^rw/ { print $2 }' /proc/mounts`);
  const folders = await sh(`for path in ${writable.replaceAll('\n', ' ')}; do test -d $path && echo $path; done`);
  expect(
    folders
      .split('\n')
      .filter((path) => path && !path.includes('brood-machine'))
      .sort(),
  ).toEqual(['/dev/shm', '/run/brood/home', '/tmp']);
});

test('when commands together pass the limit on memory, the largest is killed and told why', async () => {
  const { machine, sh } = limitedTo({ memoryMb: 100 });
  // `tail` keeps all of a line that has no end.
  const hold = (mb) => `(head -c ${mb}M /dev/zero; echo held >&2; sleep 60) | tail -n 1`;
  const small = await machine.start({ command: hold(30), background: true });
  await expect.poll(() => small.collect().output).toBe('held\n');
  expect(await sh(hold(80), { timeoutMs: 3000 })).toMatch(
    /\[A process was killed.* 100 MB .*sandbox.limits.memoryMb.\]\n$/,
  );
  expect(small.outcome).toBeUndefined();
});

test('a command that starts too many processes is told so, and leaves none', async () => {
  const { sh } = limitedTo({ processes: 20 });
  const { command, count } = sleeper();
  const said = await sh(`for i in $(seq 30); do ${command} & done; wait`, { timeoutMs: 3000 });
  expect(said).toMatch(/\[Too many processes.* 20 .*sandbox.limits.processes.\]\n$/);
  await expect.poll(count).toBe(0);
  expect(await sh('echo still works')).toBe('still works\n');
});
