import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Archive } from './archive.ts';

test('a late write of an earlier version does not replace a later one, or undo a delete', async () => {
  const folder = await mkdtemp(join(tmpdir(), 'brood-archive-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const archive = new Archive(folder);
  const session = (version, label) => ({ key: 'agent:main:main', version, label, updatedAt: version });

  await archive.putSession(session(10, 'later'));
  await archive.putSession(session(9, 'earlier'));
  expect(await archive.session('agent:main:main')).toMatchObject({ label: 'later' });

  await archive.deleteSession('agent:main:main', 10);
  await archive.putSession(session(10, 'later'));
  expect(await archive.session('agent:main:main')).toBeUndefined();
});
