import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deliverWorktree, removeWorktree, restoreWorktree } from './index.ts';
import { COMMIT, project, sh } from './testing/fixtures.ts';

test.each([
  ['', '--depth=1'],
  ['', '--filter=blob:none'],
  ['--object-format=sha256', ''],
])("a guest's copy follows a project (%s%s), with its hooks and nothing uncommitted", async (initFlags, cloneFlags) => {
  const { root, repo, dataDir, create } = project(initFlags);
  sh(repo, `${COMMIT}; git config uploadpack.allowFilter true; git clone -q ${cloneFlags} "file://$PWD" ../app`);
  const source = join(root, 'app');
  const asAda = 'git -c user.name=Ada -c user.email=a@b';
  sh(source, "git branch topic; printf '#!/bin/sh\n' > .git/hooks/pre-commit");
  const guest = { id: 'acme', folder: join(dataDir, 'acme') };
  const [first] = await Promise.all(['a', 'b'].map((id) => create({ id, source, guest })));

  sh(
    source,
    `git branch -m topic topic/one; echo new > new.txt; git add .; ${asAda} commit -qm new; echo draft > b.txt`,
  );
  const second = await create({ id: 'c', source, guest, carryChanges: true });
  expect(sh(second.path, 'cat new.txt; grep -c draft b.txt || :; ls .git/hooks; git branch --list "topic*"')).toBe(
    'new\n0\npre-commit\n  topic/one',
  );
  expect((await create({ id: 'd', source, guest })).note).toBeUndefined();

  sh(first.path, 'echo work > work.txt');
  await deliverWorktree(first, 'Work');
  await removeWorktree(first);
  await restoreWorktree(first);
  expect(sh(first.gitDir, `git show ${first.branch}:work.txt`)).toBe('work');
  expect(sh(source, 'git for-each-ref refs/brood refs/heads/brood')).toBe('');
});
