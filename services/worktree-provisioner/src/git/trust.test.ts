import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deliverWorktree, diffWorktree, removeWorktree, restoreWorktree, syncWorktree } from './index.ts';
import { COMMIT, contentsOf, initRepository, project, sh } from './testing/fixtures.ts';

/** Sets every kind of configured command to one that leaves a mark. */
const configureCommands = (root: string) => String.raw`
  printf '#!/bin/sh\necho "$0" >> ${root}/ran\n' > ${root}/mark; chmod +x ${root}/mark
  for hook in post-checkout reference-transaction post-index-change pre-auto-gc; do cp ${root}/mark .git/hooks/$hook; done
  for key in core.fsmonitor core.alternateRefsCommand filter.x.clean filter.x.smudge diff.x.textconv diff.external
  do git config $key ${root}/mark; done`;

const ATTRIBUTES = "echo '* filter=x diff=x' > .gitattributes; git add .; git commit -qm attributes";

/** A second repository, which nothing that Brood does for the first may read or change. */
function neighbour(root: string) {
  const commit = sh(
    root,
    `mkdir other; cd other; ${initRepository()}; echo private > main.c; git add .; git commit -qm private
    git rev-parse HEAD`,
  );
  return { other: join(root, 'other'), commit };
}

test('no hook, filter or other configured command runs, of the repository or the child', async () => {
  const { root, repo, create } = project();
  sh(
    repo,
    `echo '*.env' > .worktreeinclude; echo key > a.env; ${ATTRIBUTES}; echo edit > b.txt; ${configureCommands(root)}`,
  );
  const worktree = await create({ carryChanges: true });
  sh(
    worktree.path,
    `rm .git/hooks/*; ${COMMIT}; mkdir inner; cd inner; ${initRepository()}; ${ATTRIBUTES}; cd ..; git add inner; echo edit > b.txt
    ${configureCommands(root)}; cd inner; ${configureCommands(root)}; touch .gitattributes`,
  );
  await syncWorktree(worktree);
  await diffWorktree(worktree);
  await create({ id: 'grandchild', source: worktree.path, carryChanges: true });
  await deliverWorktree(worktree, 'Left');
  sh(worktree.path, 'rm -rf inner');
  await removeWorktree(worktree);
  await restoreWorktree(worktree);
  expect(existsSync(join(root, 'ran'))).toBe(false);

  sh(repo, 'git status');
  expect(existsSync(join(root, 'ran'))).toBe(true);
});

test("nor does one of a submodule, the user's or the child's", async () => {
  const { root, repo, create } = project();
  sh(repo, `mkdir lib; cd lib; ${initRepository()}; ${ATTRIBUTES}; cd ..; git add lib; git commit -qm lib`);
  sh(join(repo, 'lib'), configureCommands(root));
  const worktree = await create();
  sh(join(worktree.path, 'lib'), `${configureCommands(root)}; cat .gitattributes; touch .gitattributes`);
  await syncWorktree(worktree);
  await removeWorktree(worktree);
  await restoreWorktree(worktree);
  expect(existsSync(join(root, 'ran'))).toBe(false);
});

test.each([
  ['a .git file', 'rm -rf .git; echo "gitdir: $OTHER/.git" > .git'],
  ['a .git symlink', 'rm -rf .git; ln -s $OTHER/.git .git'],
  ['commondir', 'echo $OTHER/.git > .git/commondir; echo $COMMIT > .git/HEAD'],
  ['alternates', 'echo $OTHER/.git/objects >> .git/objects/info/alternates; echo $COMMIT > .git/HEAD'],
  ['linked objects', 'ln -s $OTHER/.git/objects/?? .git/objects; echo $COMMIT > .git/HEAD'],
])('a child cannot bring in another repository through %s', async (_, script) => {
  const { root, repo, create } = project();
  const { other, commit } = neighbour(root);
  const worktree = await create();
  sh(worktree.path, `OTHER=${other}; COMMIT=${commit}; ${script}`);
  const before = [contentsOf(repo), contentsOf(other)];

  await expect(syncWorktree(worktree)).rejects.toThrow(/no longer a git directory|names no commit/);
  await expect(removeWorktree(worktree)).rejects.toThrow(/no longer a git directory|names no commit/);
  await expect(create({ id: 'grandchild', source: worktree.path })).rejects.toThrow();
  expect([contentsOf(repo), contentsOf(other)]).toEqual(before);
});

test('a symlink among the working files is saved as a link', async () => {
  const { root, repo, create } = project();
  const { other } = neighbour(root);
  const before = contentsOf(other);
  sh(repo, "echo '*.env' > .worktreeinclude; echo key > src/sample.env");
  const worktree = await create();
  sh(worktree.path, `rm -r src; ln -s ${other} src`);

  expect((await diffWorktree(worktree)).patch).not.toContain('private');
  await removeWorktree(worktree);
  await restoreWorktree(worktree);
  expect(sh(worktree.path, 'readlink src')).toBe(other);
  expect(contentsOf(other)).toBe(before);
});

test("a change that the child's index hides is still seen", async () => {
  const worktree = await project().create();
  sh(worktree.path, 'git update-index --assume-unchanged a.txt; echo ONE > a.txt');
  expect((await diffWorktree(worktree)).patch).toContain('+ONE');
});

test.each([
  ['a .git file', 'rm -rf .git; echo "gitdir: $OTHER/.git" > .git', /does not point back/],
  ['commondir', 'echo $OTHER/.git > .git/commondir', /commondir points elsewhere/],
  ['alternates', 'echo $OTHER/.git/objects > .git/objects/info/alternates', /borrows objects/],
  ['linked objects', 'rm -rf .git/objects; ln -s $OTHER/.git/objects .git', /objects points elsewhere/],
])('a source that leads to another repository through %s is refused', async (_, script, cause) => {
  const { root, repo, create } = project();
  sh(repo, `OTHER=${neighbour(root).other}; ${script}`);
  await expect(create()).rejects.toThrow(cause);
});
