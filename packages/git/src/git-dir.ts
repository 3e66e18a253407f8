import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { objectFormatOf } from '@brood/shared';
import { readSmallFile } from './files.ts';
import { objectsOf } from './repository.ts';

/** Git reads this quoting in a config value, and in a list of alternates. */
export const quoted = (text: string): string => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;

/** A line of a list of alternates. A local `git clone` cannot read a quoted one, so it is quoted only if it must be. */
const alternatesLine = (path: string): string => `${path.includes('\n') ? quoted(path) : path}\n`;

/**
 * Makes a git directory that borrows the objects of `sourceGitDir`, and nothing else of it. Its HEAD is detached at
 * `commit`. The files are written directly, which saves the several runs of git that would otherwise be needed.
 */
export async function makeGitDir(gitDir: string, sourceGitDir: string, commit: string, config: string): Promise<void> {
  for (const level of [[''], ['objects', 'refs', 'info', 'hooks'], ['objects/info', 'objects/pack']]) {
    await Promise.all(level.map((folder) => mkdir(join(gitDir, folder))));
  }
  const format =
    objectFormatOf(commit) === 'sha256'
      ? '[core]\n\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = sha256\n'
      : '[core]\n\trepositoryFormatVersion = 0\n';
  const shallow = await readSmallFile(join(sourceGitDir, 'shallow'));
  await Promise.all([
    writeFile(join(gitDir, 'HEAD'), `${commit}\n`),
    writeFile(join(gitDir, 'config'), format + config),
    writeFile(join(gitDir, 'objects/info/alternates'), alternatesLine(objectsOf(sourceGitDir))),
    shallow && writeFile(join(gitDir, 'shallow'), shallow),
  ]);
}
