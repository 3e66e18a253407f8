import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sh } from '../../../test/support/shell.ts';
import { makeGitDir } from './git-dir.ts';
import { temporaryRepository } from './testing/repositories.ts';

test('a git directory that borrows its objects can be cloned', async () => {
  const { root, repo } = temporaryRepository();
  const commit = sh(repo, 'git rev-parse HEAD');
  await makeGitDir(join(root, 'borrower'), join(repo, '.git'), commit, '');
  expect(sh(root, 'git clone -q borrower copy; git -C copy rev-parse HEAD')).toBe(commit);
});
