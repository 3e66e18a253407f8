import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { removeWorktree, restoreWorktree, syncWorktree } from './index.ts';
import { COMMIT, contentsOf, project, sh } from './testing/fixtures.ts';

/** The repository has the submodule `lib`, which has the submodule `深 inner`. */
function withSubmodules() {
  const made = project();
  const submodule = 'git -c protocol.file.allow=always submodule -q';
  sh(
    made.repo,
    `git clone -q . ../inner; git clone -q . ../lib
    (cd ../lib; ${submodule} add '${made.root}/inner' '深 inner'; git -c user.name=A -c user.email=a@example.com commit -qm inner)
    ${submodule} add '${made.root}/lib'; ${submodule} update --init --recursive; git commit -qm lib
    rm -rf ../lib ../inner`,
  );
  return made;
}

test("submodules are filled at their pinned commits from the source's own objects, and again on a restore", async () => {
  const { repo, create } = withSubmodules();
  sh(repo, 'cd lib; echo later > a.txt; git -c user.name=A -c user.email=a@example.com commit -qam later');
  const before = contentsOf(join(repo, '.git/modules'));
  const worktree = await create();
  const look = () => sh(worktree.path, "git status -s; cat lib/a.txt 'lib/深 inner/b.txt'");

  expect([look(), worktree.shortfall]).toEqual(['one\ntwo', undefined]);
  sh(worktree.path, `git submodule -q update --init --recursive; touch lib/a.txt lib/built.env; ${COMMIT}`);
  expect(await syncWorktree(worktree)).not.toHaveProperty('uncaptured');
  await removeWorktree(worktree);
  await restoreWorktree(worktree);
  expect(look()).toBe('one\ntwo');
  expect(contentsOf(join(repo, '.git/modules'))).toBe(before);
  expect((await create({ id: 'lib', source: join(repo, 'lib') })).repository).toBe(join(repo, 'lib'));
});

test("a guest gets a submodule's pinned history, and no other object even if it pins one", async () => {
  const { repo, dataDir, create } = withSubmodules();
  const stash = sh(
    repo,
    'cd lib; echo draft > a.txt; git -c user.name=A -c user.email=a@b stash -q; git rev-parse stash',
  );
  const guest = { id: 'acme', folder: join(dataDir, 'acme') };
  const [worktree] = await Promise.all(['a', 'b'].map((id) => create({ id, guest })));

  expect(sh(worktree.path, "git status -s; cat lib/a.txt 'lib/深 inner/b.txt'")).toBe('one\ntwo');
  expect(worktree.readable.filter((folder) => !folder.startsWith(guest.folder))).toEqual([]);
  expect(sh(worktree.path, `git -C lib cat-file -e ${stash} || echo absent`)).toBe('absent');
  sh(worktree.path, `git update-index --cacheinfo 160000,${stash},lib; git commit -qm pin`);
  expect((await create({ id: 'c', source: worktree, guest })).shortfall).toContain('left empty');
});

test.each([
  ['a new file', 'echo work > new.txt'],
  ['a commit', COMMIT],
  ['a commit on a branch that it left', `git switch -qc side; ${COMMIT}; git switch -q --detach HEAD~`],
  ['a stash', 'echo work > a.txt; git stash -q'],
  ['an edit in the submodule inside it', "echo work > '深 inner/a.txt'"],
  ['no git directory', 'rm -rf .git'],
])('a submodule with %s is reported, and its checkout stays', async (_, script) => {
  const worktree = await withSubmodules().create();
  sh(join(worktree.path, 'lib'), `git config user.name A; git config user.email a@example.com; ${script}`);

  expect((await syncWorktree(worktree)).uncaptured).toEqual(['lib']);
  await expect(removeWorktree(worktree)).rejects.toThrow(/submodule: lib/);
  expect(existsSync(worktree.path)).toBe(true);
});

test.each([
  ['has not fetched it', 'git submodule -q deinit -f lib'],
  ['has a link to a repository elsewhere', 'git clone -q lib ../other; rm -rf lib; ln -s ../other lib'],
  ['has a pointer to a repository elsewhere', 'git clone -q lib ../other; echo "gitdir: ../../other/.git" > lib/.git'],
])('a submodule stays empty, with the cause, if the source %s', async (_, script) => {
  const { repo, create } = withSubmodules();
  sh(repo, script);
  const worktree = await create();

  expect(readdirSync(join(worktree.path, 'lib'))).toEqual([]);
  expect(worktree.shortfall).toMatch(/left empty.*: lib\. .*git submodule update/);
  expect(worktree.readable).toHaveLength(1);
  expect((await syncWorktree(worktree)).diffstat.files).toBe(0);
  sh(worktree.path, 'echo work > lib/new.txt');
  await expect(removeWorktree(worktree)).rejects.toThrow(/submodule: lib/);
});

test.each([
  ['*.psd filter=lfs diff=lfs merge=lfs -text', true],
  ['# *.psd filter=lfs', false],
])('Git LFS is named as a shortfall for the attributes "%s": %s', async (line, isNamed) => {
  const { repo, create } = project();
  sh(repo, `echo '${line}' > src/.gitattributes; git add .; git commit -qm attributes`);

  expect((await create()).shortfall?.includes('Git LFS') ?? false).toBe(isNamed);
});
