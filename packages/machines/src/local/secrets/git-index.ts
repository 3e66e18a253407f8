// What a checkout's index says of a file. The bytes are searched, since no git of ours opens an agent's git folder.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { gitFolderOf } from '../git-folder.ts';
import { entriesOf } from '../paths.ts';
import { readRegularFile } from './kinds.ts';

/** Room for a million files. */
const MAX_INDEX_BYTES = 256 * 1024 * 1024;
/** From this version on, an entry has only the end of its path (gitformat-index). */
const SHORTENED_PATHS = 4;
/** An entry's mode, 0160000. */
const SUBMODULE_MODE = Buffer.from('0000e000', 'hex');

/** A split index is in several files. */
export const readIndexes = (gitFolder: string): Buffer[] =>
  entriesOf(gitFolder)
    .filter((entry) => entry.isFile() && /^(index|sharedindex\.\w+)$/.test(entry.name))
    .flatMap(({ name }) => readRegularFile(join(gitFolder, name), MAX_INDEX_BYTES) ?? []);

const mayName = (index: Buffer, text: string): boolean => (index[7] ?? 0) >= SHORTENED_PATHS || index.includes(text);

/** False only if a checkout has no submodule, or tracks nothing in any folder with one of these names. */
export function mayHaveSubmoduleIn(checkout: string, folders: string[]): boolean {
  const indexes = readIndexes(gitFolderOf(checkout));
  return (
    indexes.some((index) => index.includes(SUBMODULE_MODE)) &&
    indexes.some((index) => folders.some((name) => mayName(index, `${name}/`) || mayName(index, `${name}\0`)))
  );
}

/** The top of the nearest checkout above a file. */
export function checkoutAbove(path: string): string | undefined {
  const folder = dirname(path);
  if (existsSync(join(folder, '.git'))) return folder;
  return folder === dirname(folder) ? undefined : checkoutAbove(folder);
}

export class GitIndexes {
  readonly #byTop = new Map<string, Buffer[]>();

  /** Whether git has this very content, so that `git show` prints it anyway. Forging that takes knowing it. */
  hasContent(path: string, content: Buffer): boolean {
    const indexes = this.#of(checkoutAbove(path));
    const withLf = Buffer.from(content.toString('latin1').replaceAll('\r\n', '\n'), 'latin1');
    return (withLf.equals(content) ? [content] : [content, withLf]).some((bytes) =>
      ['sha1', 'sha256'].some((format) => {
        const id = createHash(format).update(`blob ${bytes.length}\0`).update(bytes).digest();
        return indexes.some((index) => index.includes(id));
      }),
    );
  }

  /** False only if git does not track it. */
  mayTrack(path: string): boolean {
    const top = checkoutAbove(path);
    return this.#of(top).some((index) => mayName(index, `${relative(top ?? '', path)}\0`));
  }

  #of(top: string | undefined): Buffer[] {
    if (top === undefined) return [];
    const indexes = this.#byTop.get(top) ?? readIndexes(gitFolderOf(top));
    this.#byTop.set(top, indexes);
    return indexes;
  }
}
