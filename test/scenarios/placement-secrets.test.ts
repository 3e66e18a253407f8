import { expect, test } from 'vitest';
import { exec, noCloud, PLACED, startPlacing } from '../support/placement.ts';
import { sh } from '../support/shell.ts';
import { sessionPath } from '../support/spawning.ts';

test.skipIf(noCloud)("a person's secret file stays in a placed worktree, and the child's own is its work", async () => {
  const { api, work, inRepository, cloud } = await startPlacing({ idleMinutes: 0.005 });
  const { runId, childSessionKey } = await api.spawn('Ann', { ...PLACED, worktreeName: 'fix' });
  (await work('Ann', exec('echo own > test.env'))).reply('Done');
  const { path } = (await api.ended(runId)).worktree;
  await cloud.emptied();
  sh(path, 'echo KEY=hunter2 > .env');

  const next = await api.send(childSessionKey, 'Again');
  const call = await work('Ann', exec('cat test.env .env; echo more > b.txt'));
  expect(call.toolResults[0]).toMatch(/^own\n.*No such file/);
  call.reply('Done');

  expect((await api.ended(next.runId)).worktree.error).toMatch(/only in the checkout: \.env\.$/);
  expect(inRepository('git ls-tree --name-only brood/fix')).toBe('a.txt\nb.txt\ntest.env');
  await cloud.emptied();
  await expect(api.ok('DELETE', `${sessionPath(childSessionKey)}/worktree`)).rejects.toThrow('stays');
  expect(sh(path, 'cat .env')).toBe('KEY=hunter2');
});
