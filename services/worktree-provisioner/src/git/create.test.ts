import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { removeWorktree, restoreWorktree, syncWorktree } from './index.ts';
import { COMMIT, contentsOf, initRepository, project, sh } from './testing/fixtures.ts';

test('makes a clean checkout of HEAD, on a branch that the repository also has', async () => {
  const { repo, dataDir, create } = project();
  const head = sh(repo, COMMIT);
  sh(repo, 'echo uncommitted > b.txt');
  const worktree = await create();

  expect(worktree).toMatchObject({ branch: 'brood/task', base: head, repository: repo, cwd: worktree.path });
  expect(worktree.path.startsWith(dataDir)).toBe(true);
  expect(sh(worktree.path, 'git status -sb; cat b.txt')).toBe('## brood/task\ntwo');
  expect(sh(repo, 'git rev-parse brood/task')).toBe(head);
  expect(sh(worktree.path, 'git commit -qm x --allow-empty; git log -1 --format=%an')).toBe('Ada "A" Lovelace');
});

test('twenty at once under one name get twenty checkouts and branches', async () => {
  const { create, branches, leftoverFiles } = project();
  const worktrees = await Promise.all(Array.from({ length: 20 }, (_, n) => create({ id: `run:${n}` })));

  expect(branches()).toEqual([...worktrees.map(({ branch }) => branch).sort(), 'main']);
  expect(branches()).toContain('brood/task');
  for (const { path, branch } of worktrees) expect(sh(path, 'git status -sb')).toBe(`## ${branch}`);
  expect(leftoverFiles()).toEqual([]);
});

test('among many at once, one whose refs cannot be written fails alone', async () => {
  const { repo, create, branches } = project();
  sh(repo, 'mkdir -p .git/refs/heads/brood; echo broken > .git/refs/heads/brood/b');
  const made = await Promise.allSettled([...'abcde'].map((name) => create({ id: name, name })));

  expect(made.map(({ status }) => status === 'fulfilled')).toEqual([true, false, true, true, true]);
  expect(branches()).toEqual(['brood/a', 'brood/c', 'brood/d', 'brood/e', 'main']);
});

test('the same id gives the same worktree: at once, after HEAD moves, and after removal', async () => {
  const { repo, create, branches, leftoverFiles } = project();
  sh(repo, 'git branch brood/task');
  const [first, ...others] = await Promise.all([create(), create(), create(), create()]);
  expect(first.name).toMatch(/^task-\w{4}$/);
  expect(others).toEqual([first, first, first]);

  sh(repo, COMMIT);
  expect(await create()).toEqual(first);
  await removeWorktree(first);
  expect(await create()).toEqual(first);
  expect(existsSync(first.path)).toBe(false);
  expect(branches()).toEqual(['brood/task', 'main']);
  expect(leftoverFiles()).toEqual([]);
});

describe('sources', () => {
  test('a base ref, and a detached HEAD', async () => {
    const { repo, create } = project();
    const first = sh(repo, 'git tag -am release v1; git rev-parse HEAD');
    const detached = sh(repo, `git switch -q --detach; ${COMMIT}`);
    expect((await create({ baseRef: 'v1' })).base).toBe(first);
    expect((await create({ id: 'other' })).base).toBe(detached);
  });

  test.each(['src', 'not yet/committed'])('the folder %s of a repository', async (folder) => {
    const { repo, create } = project();
    sh(repo, `mkdir -p '${folder}'`);
    const worktree = await create({ source: join(repo, folder) });
    expect(sh(worktree.cwd, 'git rev-parse --show-prefix')).toBe(`${folder}/`);
  });

  test('a linked worktree', async () => {
    const { root, repo, create } = project();
    const head = sh(repo, `git worktree add -q ../linked; cd ../linked; ${COMMIT}`);
    expect(await create({ source: join(root, 'linked') })).toMatchObject({ base: head, repository: repo });
  });

  test('a managed worktree, by record or path, with commits that the repository lacks', async () => {
    const { repo, create } = project();
    const parent = await create({ source: join(repo, 'src') });
    const head = sh(parent.path, COMMIT);
    const child = await create({ id: 'child', source: parent });

    expect(child).toMatchObject({ base: head, repository: repo, cwd: join(child.path, 'src') });
    expect(sh(repo, `git rev-parse ${child.branch}`)).toBe(head);
    expect(await create({ id: 'by path', source: parent.cwd })).toMatchObject({ base: head, repository: repo });
    expect((await create({ id: 'from main', source: parent, baseRef: 'main' })).base).toBe(parent.base);
    await removeWorktree(parent);
    expect((await create({ id: 'late', source: parent })).base).toBe(head);
    expect(sh(child.path, 'git fsck --no-dangling; git status -s')).toBe('');
  });

  test.each([
    ['a shallow clone', '', '--depth 1'],
    ['a bare clone', '', '--bare'],
    ['a SHA-256 repository', '--object-format=sha256', ''],
  ])('%s, from creation to restoring', async (_, initFlags, cloneFlags) => {
    const { root, repo, create } = project(initFlags);
    sh(repo, `${COMMIT}; git clone -q ${cloneFlags} --no-local . ../clone`);
    const source = join(root, 'clone');
    const worktree = await create({ source });
    const head = sh(worktree.path, COMMIT);
    await removeWorktree(worktree);
    await restoreWorktree(worktree);
    expect(sh(source, 'git fsck --no-dangling; git rev-parse brood/task')).toBe(head);
    expect(sh(worktree.path, 'git log --format=%H').split('\n')[0]).toBe(head);
  });

  test.runIf(process.getuid?.() === 0)("another user's repository gets no file owned by root", async () => {
    const { root, repo, create } = project();
    sh(
      repo,
      `echo a.log | tee .worktreeinclude >> .gitignore; echo log > a.log; chown -R 4242:4242 .; chmod 755 '${root}'`,
    );
    const worktree = await create();
    sh(worktree.path, `${COMMIT}; cat a.log > untracked`);
    await syncWorktree(worktree);
    await removeWorktree(worktree);
    expect(sh(repo, 'find . ! -user 4242; git --git-dir=.git log -1 --format=%s brood/task')).toBe('more');
  });
});

test('.worktreeinclude copies ignored files but no secret ones, and they stay ignored', async () => {
  const { repo, create } = project();
  sh(
    repo,
    String.raw`printf '\357\273\277*.log\r\n*.env\r\n# comment\r\n!skip.log\r\nnotes.txt\r\ncache/\r\n' > .worktreeinclude
    echo cache/ >> .gitignore; echo '*.log' >> .git/info/exclude; mkdir cache
    for file in :a.log 'src/密 钥.log' skip.log a.env notes.txt 'cache/[x] y'; do echo secret > "$file"; done`,
  );
  const worktree = await create();
  const listIgnored = () =>
    sh(worktree.path, 'git -c core.quotePath=false ls-files -oi --exclude-standard').split('\n');
  expect(listIgnored()).toEqual([':a.log', 'cache/[x] y', 'src/密 钥.log']);
  expect((await syncWorktree(worktree)).diffstat.files).toBe(0);

  const { snapshot } = await removeWorktree(worktree);
  expect(sh(repo, `git diff --name-only main ${snapshot}`)).toBe('');
  await restoreWorktree(worktree);
  expect(listIgnored()).toHaveLength(3);
  sh(worktree.path, 'echo dist > .gitignore');
  expect(listIgnored()).toHaveLength(3);
  expect((await syncWorktree(worktree)).diffstat.files).toBe(1);
});

test.each([
  ['an unknown ref', '', { baseRef: 'nope' }, /"nope" names no commit/],
  ['a ref that begins with a dash', '', { baseRef: '--all' }, /does not begin with "-"/],
  ['a bad name', '', { name: '../x' }, /name "..\/x" must match/],
  ['a missing folder', '', { source: '/no/such/folder' }, /is not a folder/],
  ['a folder that is no repository', 'rm -rf .git', {}, /not in a git repository/],
  ['an empty repository', `rm -rf .git; ${initRepository()}`, {}, /no commits yet/],
  ['a branch named brood', 'git branch brood', {}, /has a branch named "brood"/],
  ['a lost object', 'rm -f .git/objects/$(git rev-parse HEAD:a.txt | sed "s|..|&/|")', {}, /Cannot check out.*a\.txt/s],
  [
    'a partial clone that lacks files',
    `git config uploadpack.allowFilter true; git clone -qn --filter=blob:none --no-local . ../partial
    rm -rf .git; mv ../partial/.git .`,
    {},
    /partial clone/,
  ],
])('%s is refused, and the source is untouched', async (_, setUp, changes, cause) => {
  const { repo, dataDir, create } = project();
  sh(repo, setUp);
  const before = contentsOf(repo);
  await expect(create(changes)).rejects.toThrow(cause);
  expect(contentsOf(repo)).toBe(before);
  expect(existsSync(dataDir) ? sh(dataDir, 'find . -type f') : '').toBe('');
});
