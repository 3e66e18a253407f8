import { expect, test } from 'vitest';
import { noSandbox, open, scratch } from '../../../test/fixture.ts';
import { DiskQuota } from './disk-quota.ts';

test.skipIf(noSandbox)('a command that writes past the quota is stopped, also in a folder that it locks', async () => {
  const { root } = scratch();
  const { sh } = open({ root, quota: new DiskQuota({ folder: root, maxMb: 1 }) });
  const fill = 'mkdir a; for name in 1 2 3; do head -c 600000 /dev/zero > a/$name; done; chmod 0 a';
  expect(await sh(`${fill}; sleep 15; echo survived`)).toMatch(/^\[There is no room left[^\n]*\n$/);
  await sh('chmod 700 a; rm -r a');
  expect(await sh('echo room > b; cat b')).toBe('room\n');
});
