import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { isPartialClone } from './repository.ts';
import { type GitLocation, git, gitLine } from './run-git.ts';

/** Git's own `transfer.unpackLimit`: fewer objects than this are not worth a pack. */
const MIN_OBJECTS_PER_PACK = 100;

/**
 * Gives the user's repository the objects that `commit` needs. They travel as a pack, so each is hashed and checked
 * on arrival. `git fetch` would do the same, but obeys settings of the repository that can run commands.
 */
export async function sendObjects(
  shadow: GitLocation,
  repository: GitLocation,
  commit: string,
  base: string | undefined,
): Promise<void> {
  const pack = await packObjects(shadow, repository.gitDir, commit, base ? [base] : []);
  if (!pack) return;
  const objects = (await buffer(createReadStream(pack, { start: 8, end: 11 }))).readUInt32BE();
  const receive = objects < MIN_OBJECTS_PER_PACK ? ['unpack-objects', '-q'] : ['index-pack', '--stdin'];
  // `--strict` also demands every object that a tree names, and only `index-pack` can check without that.
  const isPartial = await isPartialClone(repository.gitDir);
  const args = isPartial ? ['index-pack', '--stdin', '--fsck-objects'] : [...receive, '--strict'];
  await git(repository, args, { input: createReadStream(pack) });
}

/** The path of a pack, with its index beside it, of the shadow's own objects that `commit` adds to `known`. */
export async function packObjects(
  shadow: GitLocation,
  sourceGitDir: string,
  commit: string,
  known: string[],
): Promise<string | undefined> {
  const prefix = join(shadow.gitDir, 'pack');
  const input = [commit, ...known.map((id) => `^${id}`), ''].join('\n');
  const missing = (await isPartialClone(sourceGitDir)) ? ['--missing=allow-any'] : [];
  const args = ['pack-objects', '--quiet', '--revs', '--local', '--non-empty', ...missing, prefix];
  const id = await gitLine(shadow, args, { input });
  return id ? `${prefix}-${id}.pack` : undefined;
}
