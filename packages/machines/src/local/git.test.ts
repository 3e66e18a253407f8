import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { sh as onHost } from '../../../../test/support/shell.ts';
import { noSandbox, open, scratch } from '../../test/fixture.ts';

beforeEach(({ skip }) => skip(noSandbox !== undefined, noSandbox));

/** Prints those of the commands that succeed. */
const whichWork = (commands) => commands.map((each) => `(${each}) >/dev/null 2>&1 && echo '${each}'`).join('\n');

/** A repository `main`, beside an empty `root`. */
function besideRepository() {
  const { base, root } = scratch({ '../main/a.txt': 'a', '../main/pkg/b.txt': 'b' });
  const main = join(base, 'main');
  onHost(
    main,
    'git init -qb main; git config user.name Ada; git config user.email a@b; git add .; git commit -qm first',
  );
  return { base, root, main };
}

test.each([
  ['a linked worktree', 'git config extensions.worktreeConfig true; git worktree add -q ../root'],
  [
    'a linked worktree of a bare repository',
    'git clone -q --bare . ../bare; git -C ../bare worktree add -q ../root; git -C ../root sparse-checkout set pkg',
  ],
  ['a checkout with a separate git folder', 'git clone -q --separate-git-dir ../apart . ../root'],
  ['a checkout whose .git is a link', 'git clone -q . ../root; mv ../root/.git ../apart; ln -s ../apart ../root/.git'],
  [
    'a submodule',
    'git init -q ../super; cd ../super; git -c protocol.file.allow=always submodule -q add ../main sub; rmdir ../root; ln -s super/sub ../root',
  ],
  ['a clone that borrows its objects', 'git clone -q --shared . ../root'],
])('in %s, a command reads history and commits, but changes no setting', async (_, script) => {
  const { root, main } = besideRepository();
  onHost(main, script);
  await open({ root, frozen: ['.brood'] }).sh('true');
  const { sh } = open({ root });

  expect(await sh('git switch -qc work; echo b > a.txt; git commit -qam second; git log --format=%s')).toBe(
    'second\nfirst\n',
  );
  const [own, common] = ['$(git rev-parse --git-dir)', '$(git rev-parse --git-common-dir)'];
  const refused = [`cat ${main}/a.txt`, `echo >> ${common}/config`, `touch ${common}/hooks/x`, `mv ${common}/hooks x`];
  if (script.includes('worktree'))
    refused.push(
      ...['commondir', 'gitdir', 'config.worktree'].map((name) => `echo >> ${own}/${name}`),
      `echo >> ${common}/HEAD`,
      'echo >> .git',
    );
  expect(await sh(whichWork(refused))).toBe('');
  expect(onHost(root, 'git log -1 --format=%s')).toBe('second');
});

test('in a subfolder of a repository, history can be read and nothing else', async () => {
  const { main } = besideRepository();
  const { sh } = open({ root: join(main, 'pkg') });
  expect(await sh('git log --format=%s; echo c > b.txt; git diff --name-only .')).toBe('first\npkg/b.txt\n');
  expect(await sh(whichWork(['cat ../a.txt', 'git commit -am x', 'echo gitdir: ../.git > .git; git tag x']))).toMatch(
    /^\[Disabled \.git,[^\n]*\n$/,
  );
  onHost(main, 'echo gitdir: ../.git > pkg/.git');
  expect(await open({ root: join(main, 'pkg') }).sh(whichWork(['git tag x']))).toBe('');
});

test.each([
  ['.git file', 'echo "gitdir: $MAIN/.git" > .git'],
  ['.git link', 'ln -s $MAIN/.git .git'],
  [
    'list of alternates',
    'git init -q; git commit -qm own --allow-empty; echo $MAIN/.git/objects > .git/objects/info/alternates',
  ],
  ...['echo $FIRST > .git/HEAD', 'rm -r .git/refs; ln -s $MAIN/.git/refs .git/refs'].map((history) => [
    `list of alternates, with the lender's history (${history}),`,
    `git init -qb main; echo $MAIN/.git/objects > .git/objects/info/alternates; ${history}`,
  ]),
])('a %s that a command wrote gets no other repository mounted', async (_, script) => {
  const { base, root, main } = besideRepository();
  const options = { root, frozen: ['.brood'], sandbox: { network: false, marksFolder: join(base, 'marks') } };
  const { sh, machine } = open(options);
  await expect(machine.writeFile('early/alternates', main)).rejects.toThrow("git's own files");
  await sh(`MAIN=${main} FIRST=${onHost(main, 'git rev-parse HEAD')}; echo a > a.txt; ${script}`);
  rmSync(join(root, '.brood'), { recursive: true });
  // As if its executor had died before it could disable that.
  onHost(root, '[ -e .git ] || mv .git.brood-disabled .git');
  expect(await open(options).sh(whichWork([`ls ${main}/.git`, `ls ${main}/.git/objects`]))).toBe('');
});

test("a commit has the repository's user, else the operator's, and a read-only config makes no noise", async () => {
  const { base, root, main } = besideRepository();
  onHost(base, `git clone -q main root; git config -f outside/.gitconfig user.name 'The "real" operator'`);
  const sandbox = { network: false, tools: { operatorEnv: { HOME: join(base, 'outside') }, withCaches: true } };
  const commit = 'git commit -qm x --allow-empty; git log -1 --format=%an';
  expect(await open({ root: main, sandbox }).sh(commit)).toBe('Ada\n');
  expect(await open({ root: main, sandbox: false }).sh(commit)).toBe('Ada\n');
  const { sh } = open({ root, sandbox });
  expect(await sh(commit)).toBe('The "real" operator\n');

  expect(
    await sh(
      'git switch -qc a origin/main && git branch -m b && git switch -q main && git -C . branch -qd b && git branch',
    ),
  ).toBe('* main\n');
  expect(await sh('git config a.b c || echo failed')).toMatch(
    /^error: this repository's git config is read-only[^\n]*\nfailed\n$/,
  );
});

test.each(['main', '.'])("no command in %s can move or delete Brood's refs, packed or not", async (folder) => {
  const { base, main } = besideRepository();
  const refs = ['refs/heads/brood/a', 'refs/brood/snapshots/a', 'refs/brood/worktrees/a/0f/base'];
  const makeRef = (ref) => `git update-ref ${ref} $(git commit-tree -m ${ref} HEAD^{tree})`;
  onHost(
    main,
    `git branch old; ${refs.map(makeRef).join('; ')}; git pack-refs --all; ${makeRef('refs/heads/brood/b')}`,
  );
  const list = 'git for-each-ref refs/brood refs/heads/brood; git log --format=%s --glob=refs/brood --branches=brood';
  const before = onHost(main, list);
  const { sh } = open({ root: join(base, folder), cwd: main });

  expect(await sh('echo b > a.txt; git commit -qam second && git branch -qd old && git branch --list old')).toBe('');
  const refused = [
    ...[...refs, 'refs/heads/brood/b'].flatMap((ref) => [`git update-ref -d ${ref}`, `git update-ref ${ref} HEAD`]),
    ...['refs', 'refs/brood', 'refs/heads', 'refs/heads/brood'].map((name) => `mv .git/${name} .git/moved`),
    'git branch -D brood/a',
    'rm -r .git/refs/brood',
  ];
  expect(await sh(whichWork(refused))).toBe('');
  await sh('git reflog expire --expire=now --all; git gc -q --prune=now; git prune; sed -i /brood/d .git/packed-refs');
  expect(onHost(main, list)).toBe(before);
  expect(onHost(main, 'git log --format=%s; git fsck --no-progress')).toBe('second\nfirst');
});

const SUBMODULE = 'git -c protocol.file.allow=always submodule -q';

test("git gc works beside Brood's branches and a linked worktree, and keeps that worktree's work", async () => {
  const { root, main } = besideRepository();
  onHost(main, 'git branch brood/a; git worktree add -q --detach ../root');
  onHost(root, 'git commit -qm detached --allow-empty; echo staged > a.txt; git add a.txt');
  onHost(main, 'touch -d "1 year ago" .git/worktrees/root/*');
  expect(await open({ root: main }).sh('git gc -q --prune=now && echo packed')).toBe('packed\n');
  expect(onHost(root, 'git log -1 --format=%s; git show :a.txt')).toBe('detached\nstaged');
});

test("git clean passes over Brood's folder, and a stash that fails on it says how to get the files back", async () => {
  const { main } = besideRepository();
  const { sh } = open({ root: main, frozen: ['.brood'] });
  const refusal = await sh('touch new; git stash -qa');
  expect(await sh(`${/git restore .*\.brood/.exec(refusal)?.[0]}; git status -s`)).toBe('?? new\n');
  expect(await sh('git clean -fdx && echo cleaned')).toBe('Removing new\ncleaned\n');
});

test("a new repository starts on the operator's default branch, so a submodule can be added from it", async () => {
  const { base, main } = besideRepository();
  onHost(base, 'git config -f outside/.gitconfig init.defaultBranch main');
  const sandbox = { network: false, tools: { operatorEnv: { HOME: join(base, 'outside') }, withCaches: true } };
  const script = `git init -q --bare lib.git; git push -q lib.git main; ${SUBMODULE} add ./lib.git sub && cat sub/a.txt`;
  expect(await open({ root: main, sandbox }).sh(script)).toMatch(/^warning: [^\n]*not recorded[^\n]*\na$/);
});

test('submodules and linked worktrees are read-only in a checkout, with the reason, but not in a managed worktree', async () => {
  const { main } = besideRepository();
  onHost(main, `${SUBMODULE} add $PWD sub; git commit -qm sub; git worktree add -q linked`);
  onHost(main, 'git config --remove-section submodule.sub');
  const commitIn = (folder) => `git -C ${folder} commit -qm x --allow-empty`;

  const { sh } = open({ root: main });
  expect(await sh(commitIn('sub'))).toContain("[Submodules' git folders are read-only");
  expect(await sh(commitIn('linked'))).toContain('[Linked worktrees are read-only');

  const child = open({ root: main, isWorktree: true });
  const work = [`${SUBMODULE} update --init`, commitIn('sub'), commitIn('linked'), 'git submodule status | cut -c1'];
  expect(await child.sh(work.join(' && '))).toBe('+\n');
  expect(await child.sh(whichWork(['echo >> .git/config', 'touch .git/hooks/x']))).toBe('');
});
