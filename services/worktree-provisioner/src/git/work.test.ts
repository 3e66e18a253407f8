import { existsSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { diffWorktree, purgeWorktree, removeWorktree, restoreWorktree, syncWorktree } from './index.ts';
import { BUSY_CHILD, COMMIT, contentsOf, initRepository, project, sh, stateOf } from './testing/fixtures.ts';

const TIP = 'git rev-parse brood/task';

const BROOD_REFS = "git for-each-ref --format='%(refname)' refs/brood refs/heads/brood";

describe('syncing', () => {
  test('delivers commits, counts uncommitted and untracked files, and leaves the checkout alone', async () => {
    const { repo, create } = project();
    const worktree = await create();
    const head = sh(worktree.path, COMMIT);
    sh(worktree.path, String.raw`echo TWO > b.txt; printf 'x\ny\n' > 新.txt; echo key > ignored.env`);
    const before = contentsOf(worktree.path);

    expect(await syncWorktree(worktree)).toEqual({ head, diffstat: { files: 3, insertions: 4, deletions: 1 } });
    expect(sh(repo, TIP)).toBe(head);
    expect(contentsOf(worktree.path)).toBe(before);
    const { patch } = await diffWorktree(worktree);
    expect(patch).toMatch(/\+more\n.*-two\n\+TWO\n.*b\/新\.txt/s);

    await removeWorktree(worktree);
    expect(await diffWorktree(worktree)).toEqual({ patch, truncated: false });
    expect(await syncWorktree(worktree)).toMatchObject({ head, diffstat: { files: 3 } });
  });

  test('follows an amended commit and a new branch, but drops no commit for an older one', async () => {
    const { repo, create } = project();
    const worktree = await create();
    for (const step of [COMMIT, 'git commit -q --amend -m reworded', `git switch -qc feature; ${COMMIT}`]) {
      sh(worktree.path, step);
      await syncWorktree(worktree);
      expect(sh(repo, TIP)).toBe(sh(worktree.path, 'git rev-parse HEAD'));
    }
    sh(worktree.path, `git branch -f brood/task; git switch -q --detach ${worktree.base}`);
    expect((await syncWorktree(worktree)).head).toBe(sh(worktree.path, TIP));
  });

  test.each([
    ['checked out', 'git switch -q brood/task', 'checked-out'],
    ['checked out elsewhere', 'git worktree add -q ../linked brood/task', 'checked-out'],
    ['is rebasing', 'GIT_SEQUENCE_EDITOR="echo break >" git rebase -qi main brood/task', 'checked-out'],
    [
      'committed to',
      'git switch -q brood/task; git commit -qm mine --allow-empty; git switch -q main',
      'moved-by-user',
    ],
  ])('does not move a branch that the user %s', async (_, userStep, branchHeld) => {
    const { repo, create } = project();
    const worktree = await create();
    const tip = sh(repo, `${userStep}; ${TIP}`);
    const head = sh(worktree.path, COMMIT);

    expect(await syncWorktree(worktree)).toMatchObject({ head, branchHeld });
    expect(sh(repo, `git gc -q --prune=now; git cat-file -t ${head}`)).toBe('commit');
    await removeWorktree(worktree);
    expect(sh(repo, TIP)).toBe(tip);
  });

  test('a deleted branch comes back only with new commits, and its base outlives gc', async () => {
    const { repo, create, branches } = project();
    sh(repo, COMMIT);
    const worktree = await create();
    sh(
      repo,
      'git branch -D brood/task; git reset --hard HEAD~; git reflog expire --all --expire=now; git gc --prune=now',
    );
    await syncWorktree(worktree);
    expect(branches()).toEqual(['main']);
    const head = sh(worktree.path, COMMIT);
    await syncWorktree(worktree);
    expect(sh(repo, TIP)).toBe(head);
  });

  test('a long patch is cut at a line', async () => {
    const worktree = await project().create();
    sh(worktree.path, 'seq 400000 > numbers');
    const { patch, truncated } = await diffWorktree(worktree);
    expect(truncated).toBe(true);
    expect(patch.length).toBeLessThanOrEqual(1024 * 1024);
    expect(patch.slice(-20)).toMatch(/\n\+\d+\n$/);
  });
});

describe('removing and restoring', () => {
  test.each([
    ['commits, switches branch, stashes, and leaves untracked and binary files', BUSY_CHILD],
    ['packs a large commit', 'for n in $(seq 150); do echo $n > f$n; done; git add .; git commit -qm many; git gc -q'],
    ['starts a branch with no commit', `${COMMIT}; git switch -q --orphan fresh; echo new > new.txt`],
    ['swaps files for folders', 'rm -r a.txt src; mkdir a.txt; echo in > a.txt/in; echo file > src'],
    ['splits its index', 'echo new > new.txt; git add .; git update-index --split-index'],
  ])('a child %s: all of it comes back', async (_, script) => {
    const { repo, root, create, leftoverFiles } = project();
    const worktree = await create();
    sh(worktree.path, script);
    const before = stateOf(worktree.path);

    expect(await removeWorktree(worktree)).toEqual({ snapshot: 'refs/brood/snapshots/task' });
    expect(existsSync(worktree.path)).toBe(false);
    sh(repo, 'git gc -q --prune=now; git fsck --strict');
    await restoreWorktree(worktree);
    expect(stateOf(worktree.path)).toBe(before);
    expect(sh(repo, `grep -rlF '${root}' .git || true; git status -s; git stash list; git tag`)).toBe('');
    expect(leftoverFiles()).toEqual([]);
  });

  test('a removed worktree keeps two refs, and after a restore its branch follows it again', async () => {
    const { repo, create } = project();
    const worktree = await create();
    for (const _ of ['first', 'restored']) {
      sh(worktree.path, COMMIT);
      await syncWorktree(worktree);
      const head = sh(worktree.path, COMMIT);
      sh(repo, 'git pack-refs --all');
      await removeWorktree(worktree);
      await syncWorktree(worktree);

      expect(sh(repo, `${BROOD_REFS}; ${TIP}`)).toBe(`refs/brood/snapshots/task\nrefs/heads/brood/task\n${head}`);
      await restoreWorktree(worktree);
    }
  });

  test('a lock that a killed git left on the packed refs does not hold up a removal', async () => {
    const { repo, create, leftoverFiles } = project();
    const worktree = await create();
    sh(repo, 'touch -t 202001010000 .git/packed-refs.lock');
    await removeWorktree(worktree);
    expect(leftoverFiles()).toEqual([]);
  });

  test('an unfinished merge keeps its conflict markers and both branches', async () => {
    const worktree = await project().create();
    sh(worktree.path, `${COMMIT}; git switch -qc other HEAD~; echo clash >> a.txt; git commit -qam clash`);
    const before = sh(worktree.path, 'git merge brood/task >/dev/null || cat a.txt; git branch -v');
    expect(before).toContain('<<<<<<<');
    await removeWorktree(worktree);
    await restoreWorktree(worktree);
    expect(sh(worktree.path, 'cat a.txt; git branch -v')).toBe(before);
  });

  test('calls at once agree, and later work is saved by a later removal', async () => {
    const { create, leftoverFiles } = project();
    const worktree = await create();
    for (const script of [BUSY_CHILD, `${COMMIT}; echo later > later.txt`]) {
      sh(worktree.path, script);
      const before = stateOf(worktree.path);
      for (const call of [syncWorktree, removeWorktree, restoreWorktree]) {
        await Promise.all([call(worktree), call(worktree), call(worktree)]);
      }
      expect(stateOf(worktree.path)).toBe(before);
    }
    expect(leftoverFiles()).toEqual([]);
  });

  test.each([
    [
      'the repository refuses the snapshot',
      'git update-ref refs/brood/snapshots HEAD',
      'echo work > new',
      /Cannot write/,
    ],
    ['the repository is gone', 'rm -rf .git', 'echo work > new', /is gone/],
    ['it holds a nested repository', '', `mkdir inner; cd inner; ${initRepository()}`, /nested repository.*inner/],
  ])('the checkout stays if %s', async (_, userStep, childStep, cause) => {
    const { repo, create } = project();
    const worktree = await create();
    sh(worktree.path, childStep);
    sh(repo, userStep);
    const before = contentsOf(worktree.path);
    await expect(removeWorktree(worktree)).rejects.toThrow(cause);
    expect(contentsOf(worktree.path)).toBe(before);
  });
});

describe('forgetting', () => {
  test.each([
    ['an empty commit', 'git commit -qm note --allow-empty'],
    ['an untracked file', 'echo draft > new.txt'],
    ['a staged change that the file no longer has', 'echo staged > a.txt; git add .; echo one > a.txt'],
    ['a stash', 'echo draft > a.txt; git stash -q'],
  ])('keeps the snapshot of %s, and the branch if it has a commit', async (_, script) => {
    const { repo, dataDir, create } = project();
    const worktree = await create();
    sh(worktree.path, script);
    await removeWorktree(worktree);
    await purgeWorktree(worktree);

    const branch = script.includes('git commit') ? '\nrefs/heads/brood/task' : '';
    expect(sh(repo, BROOD_REFS)).toBe(`refs/brood/snapshots/task${branch}`);
    expect(sh(dataDir, 'ls worktrees')).toBe('');
  });

  test("leaves nothing of an unchanged worktree, and a repeat spares the name's next owner", async () => {
    const { repo, create } = project();
    const worktree = await create();
    await removeWorktree(worktree);
    await purgeWorktree(worktree);
    expect(sh(repo, BROOD_REFS)).toBe('');

    await removeWorktree(await create({ id: 'next' }));
    await purgeWorktree(worktree);
    expect(sh(repo, BROOD_REFS)).toBe('refs/brood/snapshots/task');
  });
});

test("a worktree whose snapshot was deleted is not given the work of its name's next owner", async () => {
  const { repo, create } = project();
  const first = await create();
  await removeWorktree(first);
  sh(repo, 'git update-ref -d refs/brood/snapshots/task');
  const next = await create({ id: 'next' });
  sh(next.path, COMMIT);
  await removeWorktree(next);

  await expect(restoreWorktree(first)).rejects.toThrow('no snapshot of it');
  await expect(diffWorktree(first)).rejects.toThrow('no snapshot of it');
});
