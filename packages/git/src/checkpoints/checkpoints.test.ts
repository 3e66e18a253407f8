import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { BUSY_CHILD, contentsOf, sh, temporaryRepository } from '../testing/repositories.ts';
import { takeCheckpoints } from './take.ts';
import { listCheckpoints, undo } from './undo.ts';

function checkout(script, initFlags = '') {
  const { root, repo, dataDir } = temporaryRepository(initFlags);
  sh(repo, script);
  const checkpointsDir = join(dataDir, 'checkpoints');
  const request = { checkpointsDir, ceiling: root, root: repo, hidden: [], reason: 'a test', group: 'tree' };
  const take = async (changes = {}) =>
    (await takeCheckpoints({ ...request, retention: { keep: 50, maxAgeDays: 30 }, ...changes })).get(repo);
  return {
    root,
    repo,
    checkpointsDir,
    take,
    ids: async () => (await listCheckpoints(checkpointsDir, repo)).checkpoints.map(({ id }) => id),
    refs: () => sh(repo, 'git for-each-ref --format="%(refname:lstrip=3)" refs/brood/checkpoints').split('\n'),
    undo: async (id?, { folder = repo, ...options } = {}) =>
      undo(await listCheckpoints(checkpointsDir, folder), id, options),
  };
}

/** All that a person could notice. */
const stateOf = (repo) =>
  sh(
    repo,
    `git --no-optional-locks status --porcelain=v2 --branch; git for-each-ref refs/heads; git stash list --format='%H %gs'
    git ls-files --stage -v; git log --format=%H; cat .git/MERGE_HEAD 2>/dev/null || :
    find . -name .git -prune -o -type f -exec cksum {} + | sort; find . -name .git -prune -o -printf '%p %y %l\\n' | sort
    find . -name .git -prune -o -type f -perm -100 -print | sort`,
  );

const DISCARD = 'git checkout -qf; git clean -qfd';
const PURGE = `${DISCARD}; git checkout -q --orphan empty; git rm -qrf .; git stash clear
  git for-each-ref --format='delete %(refname)' | git update-ref --stdin; git reflog expire --expire=now --all; git gc -q --prune=now`;

test.for([
  ['a forced checkout and a clean', DISCARD, ''],
  ['deleted refs and pruned objects', PURGE, '--object-format=sha256'],
  ['a deleted repository', 'find . -mindepth 1 -delete', ''],
])('work in every place that git keeps it comes back after %s', async ([, damage, initFlags]) => {
  const { repo, take, undo } = checkout(BUSY_CHILD, initFlags);
  const before = stateOf(repo);
  await take();
  sh(repo, damage);
  await undo();
  expect(stateOf(repo)).toBe(before);
  sh(repo, 'git fsck --no-dangling');
});

test('taking one changes nothing but objects and its ref, runs nothing, and leaves secrets out', async () => {
  const { root, repo, take } = checkout(`
    echo '* filter=spy' > .gitattributes; echo '*.log' > .gitignore; git add .; git commit -qm attributes
    echo draft > a.txt; git stash -q; echo edited > a.txt; echo new > new.txt; echo KEY=1 > .env; echo key > brood.json5
    printf '#!/bin/sh\\ntouch "%s"\\n' "$PWD/../ran" > ../spy; chmod +x ../spy; spy="$(realpath ../spy)"
    for hook in reference-transaction post-index-change; do cp ../spy .git/hooks/$hook; done
    for key in filter.spy.clean core.fsmonitor gpg.program; do git config $key "$spy"; done; git config log.showSignature true`);
  const outsideObjects = () =>
    contentsOf(repo)
      .split('\n')
      .filter((line) => !/\.git\/(objects|refs\/brood)\b/.test(line));
  const before = outsideObjects();
  const { id, warnings } = await take({ hidden: [join(repo, 'brood.json5')] });
  expect([outsideObjects(), warnings, existsSync(join(root, 'ran'))]).toEqual([before, [], false]);
  expect(sh(repo, `git diff-tree -r --name-only HEAD refs/brood/checkpoints/${id}`)).toBe('a.txt\nnew.txt');
});

test('an undo can be undone, and loses no ignored file', async () => {
  const { repo, take, undo } = checkout('echo mine > notes; echo mine > src/plan; echo secret > local.env');
  const before = stateOf(repo);
  await take();
  // The ignored file is exposed, and files of the checkpoint are replaced by ignored ones.
  sh(
    repo,
    `printf 'notes\\nplan\\n' > .gitignore; echo theirs > notes; rm src/plan; mkdir src/plan; echo x > src/plan/x
    git commit -qam 'on main'; git switch -qc other; mkdir made; echo new > made/':(a) file'; git add made; git commit -qm 'on other'`,
  );
  await take();
  const after = stateOf(repo);
  expect(await undo(undefined, { dryRun: true })).toMatchObject({
    deleted: ['made/:(a) file', 'src/plan/x'],
    switchedTo: 'main',
  });
  expect(stateOf(repo)).toBe(after);
  await undo();
  expect(stateOf(repo).replace(/.*refs\/heads\/other\n/, '')).toBe(before);
  await undo();
  expect(stateOf(repo)).toBe(after);
});

test('line endings, filters, edits hidden from git and an unfinished merge come back', async () => {
  const { repo, take, undo } = checkout(`
    git config filter.rot.clean 'tr a-z b-za'; git config filter.rot.smudge 'tr b-za a-z'
    printf '*.rot filter=rot\\n*.bat eol=crlf\\n' > .gitattributes
    for name in clean dirty; do echo plain > $name.rot; printf '\\357\\273\\277line\\r\\n' > $name.bat; done
    touch -d 2020-01-01 *.rot *.bat; git add . 2>/dev/null; git commit -qm files
    git switch -qc side; echo side > a.txt; git commit -qam side; git switch -q main; echo main > a.txt; git commit -qam main
    git merge -q side >/dev/null || :; echo edited > dirty.rot; printf 'mixed\\r\\nendings\\n' > dirty.bat
    git update-index --assume-unchanged b.txt; git update-index --skip-worktree src/main.c; echo local | tee b.txt > src/main.c
    echo planned > planned; git add -N planned; git update-index --split-index`);
  const before = stateOf(repo);
  await take();
  sh(repo, 'git reset -q --hard; rm -r *');
  await undo();
  expect(stateOf(repo)).toBe(before);
});

test('what it could not save is named, and left alone', async () => {
  const { repo, take, undo } = checkout('truncate -s 51M huge.bin; git init -q inner; echo mine > inner/file');
  expect((await take()).warnings).toEqual([expect.stringContaining('huge.bin')]);
  sh(repo, 'truncate -s 1 huge.bin; rm -rf inner/.git inner/file; echo theirs | tee inner/new > a.txt');
  expect(await undo()).toMatchObject({ written: ['a.txt'], deleted: [] });
  expect(await undo(undefined, { folder: join(repo, 'inner') })).toMatchObject({ written: ['file'], deleted: ['new'] });

  sh(repo, 'echo broken > index; mv index .git; echo mine > a.txt');
  expect((await take({ group: 'next' })).warnings).toEqual([expect.stringContaining('files only')]);
  sh(repo, 'rm a.txt');
  await undo();
  expect(sh(repo, 'cat a.txt')).toBe('mine');
});

test('for a workspace inside a repository, untracked files elsewhere are neither read nor deleted', async () => {
  const { repo, take, undo } = checkout('echo private > private; echo mine > src/mine');
  const { id } = await take({ root: join(repo, 'src') });
  expect(sh(repo, `git diff-tree -r --name-only HEAD refs/brood/checkpoints/${id}`)).toBe('src/mine');
  sh(repo, 'mv src/mine src/moved; git add private');
  expect(await undo()).toMatchObject({ written: ['src/mine'], deleted: ['src/moved'] });
});

test("they are bounded in number and age, and a tree's first outlasts its later ones", async () => {
  const { repo, checkpointsDir, take, ids, refs, undo } = checkout('echo mine > a.txt');
  const retention = { keep: 2, maxAgeDays: 30 };
  const siblings = await Promise.all([1, 2, 3].map(() => take({ retention })));
  const first = siblings[0].id;
  expect([await ids(), (await take({ retention })).id]).toEqual([[first], first]);
  for (const text of ['one', 'two', 'three']) {
    sh(repo, `echo ${text} > a.txt`);
    await take({ retention });
  }
  await Promise.all(['idle 1', 'idle 2'].map((group) => take({ retention, group })));
  await take({ retention, group: 'idle 3' });
  expect(await ids()).toHaveLength(4);
  expect(refs()).toEqual((await ids()).sort());
  expect((await undo()).checkpoint.id).toBe(first);

  sh(repo, 'git for-each-ref --format="delete %(refname)" refs/brood | git update-ref --stdin; git gc -q --prune=now');
  await take({ retention, group: 'after gc' });
  const mirrored = () =>
    sh(join(checkpointsDir, readdirSync(checkpointsDir)[0]), 'find objects -type f | sort').split('\n');
  const loose = mirrored().filter((name) => !existsSync(join(repo, '.git', name)));
  expect(loose).not.toEqual([]);
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 30 * 60_000);
  onTestFinished(() => clock.mockRestore());
  sh(checkpointsDir, 'mkdir idle; touch -d 2020-01-01 idle');
  const last = await take({ retention: { keep: 2, maxAgeDays: 0.01 }, group: 'later' });
  expect([await ids(), refs()]).toEqual([[last.id], [last.id]]);
  expect(existsSync(join(checkpointsDir, 'idle'))).toBe(false);
  expect(mirrored().filter((name) => loose.includes(name) && !existsSync(join(repo, '.git', name)))).toEqual([]);
});
