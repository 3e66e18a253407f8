import { mkdirSync, mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { sh } from '../../../../test/support/shell.ts';

export { sh };

export const initRepository = (flags = ''): string =>
  `git init -q -b main ${flags} .; git config user.name 'Ada "A" Lovelace'; git config user.email ada@example.com`;

/** A repository with one commit and a data folder, both at awkward paths and both gone after the test. */
export function temporaryRepository(initFlags = '') {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'brood-git-')));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const repo = join(root, 'my "项目": repo');
  const dataDir = join(root, 'data папка');
  mkdirSync(repo);
  sh(
    repo,
    `${initRepository(initFlags)}
    mkdir src; echo one > a.txt; echo two > b.txt; echo code > src/main.c; echo '*.env' > .gitignore
    git add .; git commit -qm first`,
  );
  return { root, repo, dataDir };
}

/** Every path under a folder, with a checksum of each file. */
export const contentsOf = (folder: string): string =>
  sh(folder, 'find . | sort; find . -type f -exec cksum {} + | sort');

/** A child that leaves work in every place git can keep it. */
export const BUSY_CHILD = String.raw`
  echo committed > c.txt; git add .; git commit -qm 'on the given branch'; git tag v1
  git switch -qc side-分支 HEAD~; echo side > side.txt; git add .; git commit -qm 'on a side branch'
  echo older > a.txt; git stash push -qm 'older 草稿'; echo newer > new.txt; git stash push -qum newer
  git switch -q --detach; echo loose > loose.txt; git add .; git commit -qm 'on no branch'
  echo staged > a.txt; echo forced > kept.env; git add -f a.txt kept.env; echo unstaged > a.txt; rm b.txt
  printf '\000\001\377' > image.bin; echo untracked > 'src/新 file'; echo bytes > "$(printf 'caf\351')"
  echo run > run.sh; chmod +x run.sh; ln -s a.txt link`;
