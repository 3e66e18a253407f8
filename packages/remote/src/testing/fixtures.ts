import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { runCommand } from '@brood/machines';
import { type Address, type Checkout, cloudWorkersSchema, type Profile } from '@brood/shared';
import { onTestFinished } from 'vitest';
import { sh as here } from '../../../../test/support/shell.ts';
import { remoteMachine } from '../index.ts';

export const parseProfile = (profile: object) =>
  cloudWorkersSchema.parse({ profiles: { profile } }).profiles.profile as Profile;

export function scratch(): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'brood-remote-')));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export { here };

/** A machine that closes with the test. `there` runs a script on it that must succeed. */
export function open(address: Address, profile: Profile, place: Parameters<typeof remoteMachine>[2]) {
  const machine = remoteMachine(address, profile, place);
  onTestFinished(async () => void (await machine.close()));
  const run = (command: string, more = {}) => runCommand(machine, { command, timeoutMs: 30_000, ...more });
  return {
    machine,
    run,
    read: async (path: string) => (await buffer(machine.readFile(path))).toString(),
    async there(script: string) {
      const { output, outcome } = await run(`set -e; ${script}`);
      if (outcome.status !== 'exited' || outcome.exitCode !== 0) throw new Error(`${script} failed: ${output}`);
      return output.trim();
    },
  };
}

/** A checkout laid out as a managed one is: it borrows the objects of a repository, and has an included file. */
export function managedWorktree({ initFlags = '', history = '' } = {}): Checkout & { outside: string } {
  const outside = scratch();
  const path = join(outside, `check'out 项目`);
  mkdirSync(join(outside, 'repo'));
  const identity = 'git config user.name Ada; git config user.email ada@example.com';
  const base = here(
    join(outside, 'repo'),
    `git init -q -b main ${initFlags} .; ${identity}
    mkdir src; echo one > a.txt; echo two > b.txt; echo code > src/main.c; echo '*.env' > .gitignore
    git add .; git commit -qm first; ${history}
    git rev-parse HEAD`,
  );
  execFileSync('git', ['clone', '-q', '--shared', join(outside, 'repo'), path]);
  here(path, `${identity}; git branch -m brood/task; git remote remove origin; echo included > local.env`);
  const readable = [join(outside, 'repo/.git/objects')];
  return { path, cwd: path, branch: 'brood/task', base, readable, writable: [], outside };
}

/** Leaves work in every place that git can keep it. */
export const MUCH_WORK = String.raw`
  echo committed > c.txt; git add .; git commit -qm 'a commit'; git tag -am release v1; git branch side/分支 HEAD~
  echo older > a.txt; git stash -q; echo newer > a.txt; git stash -q
  echo staged > a.txt; git add a.txt; echo unstaged > a.txt; rm b.txt; rm -r src; echo 'was a folder' > src
  printf '\000\001\377' > image.bin; echo text > '-新 $(file)'; echo bytes > "$(printf 'caf\351\nline')"
  echo run > run.sh; chmod +x run.sh; ln -s /etc/hostname link`;

/** Prints all that a child could notice about its checkout. */
export const STATE = `export LC_ALL=C
  git status --porcelain=v2 --branch; git for-each-ref refs/heads refs/tags; git stash list --format='%H %gs'
  git diff --cached; git fsck --no-dangling 2>&1
  find . -name .git -prune -o -type f -exec cksum {} + | sort | cat -v
  find . -name .git -prune -o -perm -100 -print | sort; find . -type l -exec readlink {} +`;
