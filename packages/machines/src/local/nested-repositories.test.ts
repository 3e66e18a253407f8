import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { sh as onHost } from '../../../../test/support/shell.ts';
import { noSandbox, open, scratch } from '../../test/fixture.ts';

beforeEach(({ skip }) => skip(noSandbox !== undefined, noSandbox));

const INIT =
  'git init -qb main && echo a > a.txt && git add a.txt && git -c user.name=A -c user.email=a@b commit -qm a';
const makeIn = (folder) => `mkdir -p ${folder} && (cd ${folder} && ${INIT})`;
const program = (path) => `printf '#!/bin/sh\\ntouch %s\\n' $MARK > ${path}; chmod +x ${path}`;
const MONITOR = 'config core.fsmonitor "touch $MARK; false"';

/** Whether the user's `git status` runs what a script has left. A changed time makes it write each index. */
async function runsAfter(script, run) {
  const { root, outside } = scratch();
  const mark = join(outside, 'mark');
  onHost(root, INIT);
  const output = await run(root, `MARK=${mark}; ${script}`);
  onHost(root, `rm -f ${mark}; find . -name a.txt -exec touch -d '1 hour ago' {} +; git status || true`);
  return { hasRun: existsSync(mark), output };
}

const added = (folder) => `${makeIn(folder)}; git add ${folder} 2>/dev/null`;

test.each([
  ['a setting', `${added('sub')}; git -C sub ${MONITOR}`],
  ['a hook', `${added('sub')}; ${program('sub/.git/hooks/post-index-change')}`],
  [
    'an included file',
    `${added('sub')}; git config -f x core.fsmonitor "touch $MARK"; git -C sub config include.path $PWD/x`,
  ],
  [
    'a linked configuration',
    `${added('sub')}; git -C sub ${MONITOR}; mv sub/.git/config x; ln -s $PWD/x sub/.git/config`,
  ],
  [
    'a linked folder of hooks',
    `${added('sub')}; rm -r sub/.git/hooks; ln -s $PWD sub/.git/hooks; ${program('post-index-change')}`,
  ],
  [
    'a git folder of another name',
    `${added('sub')}; git -C sub ${MONITOR}; mv sub/.git x; echo gitdir: ../x > sub/.git`,
  ],
  [
    'a common folder',
    `${added('sub')}; cp -r sub/.git x; git --git-dir x ${MONITOR}; echo ../../x > sub/.git/commondir`,
  ],
  ['a repository among installed packages', `${added('node_modules/sub')}; git -C node_modules/sub ${MONITOR}`],
  ['locked folders', `${added('a/sub')}; git -C a/sub ${MONITOR}; chmod 500 a/sub/.git; chmod 300 a`],
  ['a first submodule', `git -c protocol.file.allow=always submodule -q add $PWD sub; git -C sub ${MONITOR}`],
])("the user's git runs nothing that a command left in %s", async (_, script) => {
  expect((await runsAfter(script, onHost)).hasRun).toBe(true);
  expect(await runsAfter(script, (root, command) => open({ root }).sh(command))).toEqual({
    hasRun: false,
    output: expect.stringContaining('[Disabled '),
  });
});

test("a nested repository keeps the user's hooks and settings, and the command's harmless ones", async () => {
  const { root } = scratch();
  onHost(root, makeIn('app'));
  const { sh } = open({ root });
  await sh('true');
  onHost(join(root, 'app'), `git config core.pager 'less "-R" \\ # é'; ${program('.git/hooks/pre-push')}`);
  const settings = onHost(root, 'git -C app config --local -l');

  expect(await sh('mv app moved; git -C moved remote add a.b ../lib; git clone -q moved copy && rm -rf copy')).toBe('');
  expect(await sh(`cd moved; git config alias.st '!id'; ${program('.git/hooks/pre-commit')}`)).toContain(
    '[Disabled alias.st in moved/.git/config, moved/.git/hooks/pre-commit, because',
  );
  expect(onHost(root, 'git -C moved config --local -l')).toBe(
    `${settings}\nremote.a.b.url=../lib\nremote.a.b.fetch=+refs/heads/*:refs/remotes/a.b/*`,
  );
  expect(onHost(root, 'ls moved/.git/hooks | grep -v sample')).toBe('pre-commit.brood-disabled\npre-push');
  expect(readFileSync(join(root, 'moved/.git/config.brood-disabled'), 'utf8')).toContain('!id');
});

test('a command cannot lead git to a folder that an earlier one filled, and that is read-only by now', async () => {
  const { root } = scratch();
  onHost(root, INIT);
  const { sh } = open({ root });
  await sh(`${added('sub')}; git -C sub ${MONITOR}; mkdir .git/modules; mv sub/.git .git/modules/sub`);
  expect(await sh('echo gitdir: ../.git/modules/sub > sub/.git')).toContain('[Disabled sub/.git,');
});

test("what a background command adds does not pass for the user's when another starts", async () => {
  const { root } = scratch();
  const { sh, machine } = open({ root });
  onHost(root, `${INIT}; mkfifo done`);
  await machine.start({ command: `${makeIn('app')}; git -C app ${MONITOR}; echo > done; sleep 60`, background: true });
  onHost(root, 'cat done');
  expect(await sh('true')).toContain('[Disabled core.fsmonitor in app/.git/config,');

  const addSubmodule = 'git -c protocol.file.allow=always submodule -q add $PWD sub 2>/dev/null';
  expect((await sh(addSubmodule)) + (await sh('git -C sub log --format=%s'))).toBe('a\n');
  expect(existsSync(join(root, 'sub/.git'))).toBe(true);
});
