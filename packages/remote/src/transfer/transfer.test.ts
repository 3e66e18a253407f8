import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sandboxProblem } from '@brood/machines';
import { beforeAll, describe, expect, test } from 'vitest';
import { noSshd } from '../../../../test/support/sshd.ts';
import { fetchWork, placeOn, sendWork } from '../index.ts';
import { here, MUCH_WORK, managedWorktree, open, STATE } from '../testing/fixtures.ts';
import { startHost } from '../testing/host.ts';
import { parseStateReport } from './checkout-state.ts';

const unable = noSshd ?? (await sandboxProblem());

describe.skipIf(unable)(unable ?? 'moving work', () => {
  let host: Awaited<ReturnType<typeof startHost>>;
  beforeAll(async () => {
    host = await startHost();
    return () => host.sshd.stop();
  });

  function placed(options?) {
    const made = managedWorktree(options);
    const written = { folder: join(made.outside, 'written'), owner: made.path };
    const worktree = { ...made, secrets: { allow: ['local.env'], written } };
    const address = host.newAddress();
    const place = placeOn(address, worktree);
    const { there } = open(address, host.profile, place);
    return {
      worktree,
      place,
      there,
      local: (script) => here(worktree.path, script),
      send: () => sendWork(worktree, address, host.profile),
      fetch: () => fetchWork(worktree, address, host.profile),
      expectSame: async () => expect(here(worktree.path, STATE)).toBe(await there(STATE)),
    };
  }

  test('all of a busy checkout goes, with recent history, and comes back changed', async () => {
    const history = 'for n in $(seq 55); do git commit -q --allow-empty -m $n; done';
    const { local, there, send, fetch, expectSame } = placed({ history, initFlags: '--object-format=sha256' });
    local(`${MUCH_WORK}; echo own.txt >> .git/info/exclude; echo kept > own.txt`);
    await send();
    await expectSame();
    expect(await there('git rev-list --count HEAD; cat local.env own.txt')).toBe('51\nincluded\nkept');

    await there(`git add -A; git commit -qm all; git stash drop -q; git branch -qD side/分支; git branch side
      git switch -q --detach; rm src; mkdir src; for n in $(seq 120); do echo $n > src/$n; done; chmod -x run.sh`);
    expect(await fetch()).toEqual({ changed: true });
    await expectSame();
  });

  test('a repeated send keeps what the machine has done, and little travels when little has changed', async () => {
    const { local, there, send, fetch } = placed({
      history: 'head -c 500000 /dev/urandom > big; git add .; git commit -qm big',
    });
    await send();
    await there('head -c 500000 /dev/urandom > untracked');
    await send();
    await fetch();
    const { bytes } = host.sshd.traffic;
    expect((await fetch()).changed).toBe(false);
    await there('echo more >> a.txt; git add -A; git commit -qm more');
    await fetch();
    expect(host.sshd.traffic.bytes - bytes).toBeLessThan(100_000);
    expect(local('git log -1 --format=%s; wc -c < untracked')).toBe('more\n500000');
  });

  test('a change on our side follows the work, or is saved if the machine has changed too', async () => {
    const { local, there, send, fetch, expectSame } = placed();
    await send();
    local('echo ours > a.txt');
    expect((await fetch()).changed).toBe(false);
    await send();
    expect(await there('cat a.txt; echo theirs > a.txt')).toBe('ours');

    local('git commit -qam "our commit"; echo uncommitted > new.txt');
    const { displaced } = await fetch();
    await expectSame();
    expect(local(`git show ${displaced}:new.txt; git log -1 --format=%s ${displaced}^`)).toBe(
      'uncommitted\nour commit',
    );
  });

  test('a transfer that is cut is finished by the next', async () => {
    const { worktree, local, there, send, fetch, expectSame } = placed();
    local('head -c 300000 /dev/urandom > sent.bin');
    host.sshd.cutAfter(150_000);
    await expect(send()).rejects.toThrow('broke');
    await send();
    await there(`head -c 300000 /dev/urandom > fetched.bin; ${MUCH_WORK}`);
    host.sshd.cutAfter(150_000);
    await expect(fetch()).rejects.toThrow('broke');
    await fetch();

    // As a kill in the middle of updating the checkout leaves it.
    local('mv .git/brood/agreed .git/brood/incoming; rm image.bin; git update-ref HEAD HEAD~; : > .git/HEAD.lock');
    expect(await fetch()).toEqual({ changed: false });
    await expectSame();
    expect(readdirSync(join(worktree.path, '.git/brood')).sort()).toEqual(['agreed', 'lock']);
  });

  test('files in conflict come back', async () => {
    const { local, there, send, fetch } = placed();
    await send();
    await there(`git switch -qc other; echo other > a.txt; git commit -qam other; git switch -q -
      echo own > a.txt; git commit -qam own; git merge other || true`);
    expect(await fetch()).toEqual({ changed: true });
    expect(local('cat a.txt')).toContain('=======');
  });

  const COMMIT = 'git -c user.name=Ada -c user.email=ada@example.com commit -q';

  test('nested repositories come back with their history, follow later changes, and go when deleted', async () => {
    const { local, there, send, fetch, expectSame } = placed();
    await send();
    await there(String.raw`git init -q empty; git init -q './-新 100%'; cd ./-新*; git init -q deep; echo inner > deep/file
      echo '* text' > .gitattributes; printf 'dos\r\n' > dos; echo '*.o' > .gitignore; echo kept > kept.o; echo built > built.o
      git add -f kept.o; ${COMMIT}m own; git config core.fsmonitor 'touch ran'`);
    expect(await fetch()).toEqual({ changed: true });
    expect(local('cd ./-新*; ls; git log --format=%s; cat deep/file; wc -c < dos')).toBe(
      'deep\ndos\nkept.o\nown\ninner\n5',
    );
    expect(await fetch()).toEqual({ changed: false });

    await there(
      `git gc -q --prune=now; cd ./-新*; git config --unset core.fsmonitor; rm -rf built.o dos deep; ${COMMIT}m next --allow-empty`,
    );
    expect(await fetch()).toEqual({ changed: true });
    await expectSame();
    expect(local('cd ./-新*; git log --format=%s')).toBe('next\nown');

    await there('rm -rf ./-新* empty');
    expect(await fetch()).toEqual({ changed: true });
    expect(local('ls')).toBe(await there('ls'));
  });

  test("a nested repository's hooks are disabled on our side only, and that is not taken for our edit", async () => {
    const { local, there, send, fetch } = placed();
    const HOOKS = 'ls lib/.git/hooks';
    await send();
    await there(`git init -q --template= lib; cd lib; echo one > file; mkdir .git/hooks
      install /bin/true .git/hooks/pre-commit`);
    await fetch();
    await send();
    expect([local(HOOKS), await there(HOOKS)]).toEqual(['pre-commit.brood-disabled', 'pre-commit']);

    await there('echo two > lib/file');
    expect(await fetch()).toEqual({ changed: true });
    expect(local(HOOKS)).toBe('pre-commit.brood-disabled');

    local('echo ours > lib/file');
    await there('echo three > lib/file');
    const { displaced } = await fetch();
    expect(local(`git show '${displaced}^{/Files of lib/$}:file'`)).toBe('ours');
  });

  test("changes to a submodule's files come back, and ours that they replace are saved", async () => {
    const { local, there, send, fetch } = placed();
    local(`git clone -q --shared ../repo lib; cd lib; echo one > tracked.env; git add -f .; ${COMMIT}m env
      cd ..; git add lib 2>&1; git commit -qm lib`);
    await send();
    expect(await fetch()).toEqual({ changed: false });
    await there('cd lib; echo two > tracked.env; rm b.txt; echo new > src/new; echo ignored > other.env');
    expect(await fetch()).toEqual({ changed: true });
    expect(local('cd lib; git status -sb --ignored | tail -n +2 | cut -c 2-')).toBe(
      'D b.txt\nM tracked.env\n? src/new',
    );

    local('echo ours > lib/a.txt');
    await there(`cd lib; echo theirs > a.txt; git init -q; git add .; ${COMMIT}m anew`);
    const { displaced } = await fetch();
    expect(local(`cat lib/a.txt; git show '${displaced}^{/Files of lib}:a.txt'; git -C lib log --format=%s`)).toBe(
      'theirs\nours\nanew',
    );
    expect(await fetch()).toEqual({ changed: false });
  });

  test('a submodule that the machine fetched comes back with the commits made in it', async () => {
    const { worktree, local, there, send, fetch } = placed();
    await send();
    await there(`git -c protocol.file.allow=always submodule add -q ${worktree.outside}/repo lib
      cd lib; echo more >> a.txt; ${COMMIT}am inside; cd ..; git commit -qam lib`);
    expect(await fetch()).toEqual({ changed: true });
    expect(local('git status -s; git -C lib status -s; git -C lib log --format=%s')).toBe('inside\nfirst');
    await there(`cd lib; ${COMMIT}m again --allow-empty`);
    expect(await fetch()).toEqual({ changed: true });
    expect(local('git -C lib log -1 --format=%s')).toBe('again');
  });

  test('no secret file of ours goes, and one whose place the work takes is moved aside', async () => {
    const history =
      'echo public > .env.ci; echo public > .env.qa; echo vendor >> .gitignore; git add .; git commit -qm env';
    const { local, there, send, fetch } = placed({ history });
    const secrets = '.env .env.ci .env.qa .env.local src/id_rsa lib/.netrc lib/.pgpass vendor/x/.netrc';
    local(`git init -q lib; git init -q vendor/x; echo code > vendor/x/code; echo _authToken=hunter2 > .npmrc
      for file in ${secrets}; do echo hunter2 > $file; done`);
    const ALL_CONTENT =
      'grep -rs hunter2 . || true; git cat-file --batch-all-objects --batch | grep -a hunter2 || true';
    await send();
    expect(await there(`cat .env.ci vendor/x/code; ${ALL_CONTENT}`)).toBe('public\ncode');

    local('echo hunter2 > secrets.json; echo ours > a.txt');
    await send();
    expect(await there(`cat a.txt; ${ALL_CONTENT}; echo theirs > a.txt`)).toBe('ours');
    expect(await fetch()).toEqual({ changed: true });
    expect(local(`grep -L hunter2 ${secrets} .npmrc secrets.json || true`)).toBe('');

    const replaced = '.env.local .env.qa lib/.netrc';
    await there(`for file in ${replaced}; do echo own > $file; done; rm -r src; echo own > src`);
    const { secretsMovedTo } = await fetch();
    expect(local(`cat ${replaced} src`)).toBe('own\nown\nown\nown');
    expect(local('cat .env .env.ci lib/.pgpass')).toBe('hunter2\nhunter2\nhunter2');
    expect(here(secretsMovedTo, 'grep -rl hunter2 | LC_ALL=C sort | xargs')).toBe(`${replaced} src/id_rsa`);
    await send();
    expect(await there(`cat ${replaced}; ${ALL_CONTENT}`)).toBe('own\nown\nown');
  });

  test("the checkout's hooks and configured commands do not run, and its links are not written through", async () => {
    const { worktree, local, there, send, fetch } = placed();
    local(`printf '#!/bin/sh\\ntouch .git/ran\\n' > .git/run; chmod +x .git/run
      for hook in reference-transaction post-index-change post-checkout; do cp .git/run .git/hooks/$hook; done
      for key in core.fsmonitor filter.x.clean filter.x.smudge; do git config $key .git/run; done
      echo '* filter=x' > .gitattributes; ln -s ../repo out`);
    await send();
    await there('rm out; mkdir out; echo replaced > out/a.txt; git add -A; git commit -qm more');
    await fetch();
    expect(local('cat out/a.txt ../repo/a.txt')).toBe('replaced\none');
    expect(existsSync(join(worktree.path, '.git/ran'))).toBe(false);

    local('rm -r .git/refs/tags; ln -s "$PWD/../repo/.git/refs/tags" .git/refs/tags');
    await there('git tag planted');
    await expect(fetch()).rejects.toThrow('git failed in the worktree');
    expect(readdirSync(join(worktree.outside, 'repo/.git/refs/tags'))).toEqual([]);
  });

  test('a commit that holds a .git folder is refused, and nothing changes', async () => {
    const { worktree, local, there, send, fetch } = placed();
    await send();
    const before = [local(STATE), readFileSync(join(worktree.path, '.git/config'), 'utf8')];
    await there(String.raw`inner=$(printf '100644 blob %s\tconfig\n' $(git rev-parse HEAD:a.txt) | git mktree)
      git update-ref HEAD $(git commit-tree -m bad $(printf '040000 tree %s\t.git\n' $inner | git mktree))`);
    await expect(fetch()).rejects.toThrow('hasDotgit');
    expect([local(STATE), readFileSync(join(worktree.path, '.git/config'), 'utf8')]).toEqual(before);
  });
});

test('a state that names anything but objects, branches and tags is refused', () => {
  const id = 'a'.repeat(40);
  const state = (head, more = '') => Buffer.from(`head ${head}\nstaged ${id}\nfiles ${id}\n${more}`);
  expect(parseStateReport(state('refs/heads/main')).state.objects).toEqual([id]);
  for (const bad of [
    state('--help'),
    state(id, `ref ${id} refs/replace/${id}`),
    state(id, 'stash $(x)'),
    state(id, `folder ${id} %s`),
    Buffer.from(''),
  ]) {
    expect(() => parseStateReport(bad)).toThrow('cannot be read');
  }
});
