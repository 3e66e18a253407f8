import { join } from 'node:path';
import { localMachine, runCommand, sandboxProblem } from '@brood/machines';
import { describe, expect, test } from 'vitest';
import { deliverWorktree, refreshSourceRefs, removeWorktree, restoreWorktree, syncWorktree } from './index.ts';
import { COMMIT, contentsOf, project, sh } from './testing/fixtures.ts';

const deliver = (worktree) => deliverWorktree(worktree, 'Fix it');

describe('at the end of a run', () => {
  test('what is uncommitted is committed once, as the configured user, and later work follows on from it', async () => {
    const { repo, create, leftoverFiles } = project();
    const worktree = await create();
    sh(
      worktree.path,
      `${COMMIT}; echo staged > a.txt; git add .; rm b.txt; echo new > '新 file'; echo key > a.env
      echo scratch > scratch; echo scratch >> .git/info/exclude; git pack-refs --all; touch -t 202001010000 .git/index.lock`,
    );

    const [{ head }] = await Promise.all([deliver(worktree), deliver(worktree)]);

    expect(await deliver(worktree)).toMatchObject({ head, hasBranch: true, leftovers: {}, leftBehind: [] });
    expect(sh(repo, 'git log --format="%an: %s" main..brood/task')).toBe(
      'Ada "A" Lovelace: Fix it\nAda "A" Lovelace: more',
    );
    expect(sh(repo, 'git -c core.quotePath=false diff --name-status main brood/task')).toBe(
      'M\ta.txt\nD\tb.txt\nA\t新 file',
    );
    expect(sh(worktree.path, 'git status -s; git fsck --no-dangling; git rev-parse HEAD')).toBe(head);
    sh(worktree.path, COMMIT);
    expect((await deliver(worktree)).leftovers).toBeUndefined();
    expect(sh(repo, 'git rev-parse brood/task~')).toBe(head);
    expect(leftoverFiles()).toEqual([]);
  });

  test("an unfinished merge is finished, and its conflicts are named; a look at the user's branch is no work", async () => {
    const { repo, create, branches } = project();
    sh(repo, `git switch -qc other; ${COMMIT}; git switch -q main`);
    const worktree = await create();
    for (const look of ['git switch -q other', 'git switch -q --detach other']) {
      sh(worktree.path, look);
      expect(await deliver(worktree)).toMatchObject({ hasBranch: false, diffstat: { files: 0 }, leftBehind: [] });
      expect(branches()).toEqual(['main', 'other']);
    }

    sh(worktree.path, 'git switch -q brood/task; echo clash >> a.txt; git commit -qam clash; ! git merge other');
    expect(await deliver(worktree)).toMatchObject({ hasBranch: true, leftovers: { conflicts: 'a.txt' } });
    expect(sh(repo, 'git rev-parse brood/task^2')).toBe(sh(repo, 'git rev-parse other'));
    expect(sh(worktree.path, 'git status -s; ls .git | grep MERGE || :')).toBe('');
  });

  test('commits that the branch lacks are named, and work that was undone takes the branch with it', async () => {
    const { create, branches } = project();
    const worktree = await create();
    const head = sh(worktree.path, COMMIT);
    sh(worktree.path, 'git switch -qc side main; echo x > b.txt; git stash -q; echo side > side.txt');
    expect(await deliver(worktree)).toMatchObject({ head, diffstat: { files: 1 }, leftBehind: ['the stash', 'side'] });

    sh(worktree.path, 'git switch -qC brood/task main');
    await deliver(worktree);
    await removeWorktree(worktree);
    expect(branches()).toEqual(['main']);
  });

  test.each(['refs/heads/brood', 'objects/pack'])(
    'a link at .git/%s leads no write out of the checkout',
    async (name) => {
      const { root, create } = project();
      const worktree = await create();
      sh(
        worktree.path,
        `mkdir '${root}/out'; echo new > new.txt; rm -rf .git/${name}; mkdir -p .git/refs/heads; ln -s '${root}/out' .git/${name}`,
      );
      expect((await deliver(worktree)).commitError).toContain('is not a folder');
      expect(sh(root, 'ls out')).toBe('');
    },
  );
});

test("a checkout has the repository's branches and tags, which follow it and are not the child's work", async () => {
  const { repo, create } = project();
  sh(
    repo,
    `git tag -am release v1; git update-ref refs/remotes/origin/main HEAD; git switch -qc gone; ${COMMIT}; git switch -q main`,
  );
  const parent = await create();
  sh(parent.path, `${COMMIT}; git branch mine; git pack-refs --all`);
  expect(
    sh(parent.path, 'git describe --tags; git diff --name-only main...HEAD; git rev-list --count origin/main..'),
  ).toMatch(/^v1-1-g\w+\na.txt\n1$/);

  const child = await create({ id: 'child', name: 'child', source: parent });
  sh(child.path, 'echo by the child > b.txt');
  await deliver(child);
  sh(repo, 'git branch -qD gone; git reflog expire --all --expire=now; git gc -q --prune=now');
  await syncWorktree(parent);
  await refreshSourceRefs(parent);
  expect(sh(parent.path, 'git merge -q brood/child; cat b.txt; git branch --format="%(refname:short)"')).toBe(
    'by the child\nbrood/child\nbrood/task\nmain\nmine',
  );

  const { snapshot } = await removeWorktree(parent);
  const saved = JSON.parse(sh(repo, `git log -1 --format=%b ${snapshot}`));
  expect(Object.keys(saved.refs)).toEqual(['refs/heads/brood/task', 'refs/heads/mine']);
  await restoreWorktree(parent);
  expect(sh(parent.path, 'git describe --tags --abbrev=0')).toBe('v1');
});

test('uncommitted changes in the source are named, or carried without its secrets, and the source is as it was', async () => {
  const { repo, create } = project();
  expect((await create({ id: 'clean', carryChanges: true })).note).toBeUndefined();
  sh(repo, 'echo edited > a.txt; git rm -q b.txt; echo new > src/new.c; echo key > token; echo key > a.env');
  const hidden = [join(repo, 'token')];
  const state = () => [contentsOf(join(repo, 'src')), sh(repo, 'cksum .git/index a.txt; git rev-parse HEAD')];
  const before = state();

  expect((await create({ id: 'plain', hidden })).note).toContain(': a.txt, b.txt, src/new.c. ');
  const carried = await create({ hidden, carryChanges: true });
  expect(carried.note).toContain('Its base is a commit of the uncommitted changes');
  expect(sh(carried.path, 'git status -s; cat a.txt; ls . src')).toBe('edited\n.:\na.txt\nsrc\n\nsrc:\nmain.c\nnew.c');
  expect(state()).toEqual(before);

  sh(carried.path, 'echo nested > a.txt');
  const nested = await create({ id: 'nested', source: carried, carryChanges: true });
  expect(sh(nested.path, 'cat a.txt')).toBe('nested');
});

test.each([
  ['a sparse checkout', '--sparse', 'git sparse-checkout set src'],
  [
    'a sparse partial clone with a sparse index',
    '--sparse --filter=blob:none',
    'git sparse-checkout set --sparse-index src',
  ],
  [
    'a sparse linked worktree of a treeless clone',
    '--filter=tree:0',
    "mv ../clone ../main; cd ../main; git worktree add -q ../clone; cd ../clone; git sparse-checkout set --no-cone '/*' '!/docs'",
  ],
])('%s gives a sparse worktree, whose work merges', async (_, flags, script) => {
  const { root, repo, create } = project();
  sh(
    repo,
    `mkdir docs; echo old > docs/a; echo '*.md text' > docs/.gitattributes; git add .; git commit -qm docs; ${COMMIT}
    git config uploadpack.allowFilter true; git clone -q ${flags} --no-local . ../clone; cd ../clone; ${script}`,
  );
  const source = join(root, 'clone');
  const worktree = await create({ source });
  expect(worktree.note).toBeUndefined();
  expect(sh(worktree.path, 'git status -s; ls')).toBe('a.txt\nb.txt\nsrc');

  sh(worktree.path, `${COMMIT}; rm b.txt; mkdir docs; echo outside > docs/new`);
  await removeWorktree(worktree);
  await restoreWorktree(worktree);
  expect(await deliver(worktree)).toMatchObject({ diffstat: { files: 3 }, commitError: undefined });

  expect(sh(worktree.path, 'git status -s')).toBe('');
  expect(
    sh(source, 'git merge -q brood/task; git diff --name-status ORIG_HEAD HEAD; git gc -q; git fsck --no-dangling'),
  ).toBe('M\ta.txt\nD\tb.txt\nA\tdocs/new');
});

test("a clone that borrows its objects gives a worktree, if it is the operator's", async () => {
  const { root, repo, create } = project();
  sh(root, `git clone -q --shared '${repo}' clone`);
  const source = join(root, 'clone');
  await expect(create({ source })).rejects.toThrow('borrows objects');

  const worktree = await create({ source, operatorFolders: [source] });
  expect(worktree.readable).toContain(join(repo, '.git/objects'));
  sh(worktree.path, 'echo new > new.txt');
  await deliver(worktree);
  expect(sh(source, 'git log --format=%s brood/task')).toBe('Fix it\nfirst');
});

describe.skipIf(await sandboxProblem())('hooks', () => {
  const hook = (file, body = 'echo hook ran; cat ../index || :') =>
    `mkdir -p "$(dirname ${file})"; printf '#!/bin/sh\\n%s\\n' '${body}' > ${file}; chmod +x ${file}`;

  async function inSandbox({ path: root, readable, writable }, command) {
    const machine = localMachine({ root, readable, writable, isWorktree: true, sandbox: { network: false } });
    return (await runCommand(machine, { command, timeoutMs: 30_000 }).finally(() => machine.close())).output;
  }

  test.each([
    ['.git/hooks', hook('.git/hooks/pre-commit')],
    [
      'a link to a tracked script',
      `${hook('src/check')}; git add .; git commit -qm x; ln -s "$PWD/src/check" .git/hooks/pre-commit`,
    ],
    [
      'a core.hooksPath outside the repository',
      `${hook('../hooks/pre-commit')}; git config core.hooksPath "$PWD/../hooks"`,
    ],
    [
      "husky's ignored folder",
      `${hook('.husky/pre-commit')}; git add .; git commit -qm x; git config core.hooksPath .husky/_
      ${hook('.husky/_/pre-commit', '. "$(dirname "$0")/h"')}; echo 'sh -e .husky/pre-commit' > .husky/_/h; echo '*' > .husky/_/.gitignore`,
    ],
  ])("from %s run for a child's commit, inside its sandbox", async (_, script) => {
    const { repo, create } = project();
    sh(repo, script);
    const output = await inSandbox(
      await create(),
      'git commit -qm x --allow-empty; git status -s; git log -1 --format=%an',
    );
    expect(output).toMatch(/^hook ran\ncat: ..\/index: No such file[^\n]*\nAda "A" Lovelace\n$/);
  });

  test.each([
    ['links', 'ln -s ../../../private/key .git/hooks/pre-commit; ln -s ../../../private .git/hooks/more'],
    ['core.hooksPath', 'cp ../private/key ../private/pre-commit; git config core.hooksPath ../private'],
  ])('bring no other file in through %s, and none for pushing', async (_, script) => {
    const { repo, create } = project();
    sh(repo, `rm .git/hooks/*; ${hook('.git/hooks/pre-push')}; mkdir ../private; echo key > ../private/key; ${script}`);
    expect(await inSandbox(await create(), 'ls .git/hooks; touch .git/hooks/x 2>/dev/null && echo written')).toBe('');
  });
});
