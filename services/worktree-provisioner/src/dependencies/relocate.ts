// Installers write the checkout's absolute path into scripts, editable installs and links. Left as it is, a child's
// tests would run the source's code.
import { readdir, readlink, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { entryAt, makeFolders, within } from '@brood/git';
import type { Machine } from '@brood/machines';
import { ignoring } from '@brood/shared';

/** Larger files in a `bin` are compiled programs. */
const MAX_SCRIPT_BYTES = 512 * 1024;
const SITE_PACKAGES = 'lib/[^/]+/site-packages';
const whole = (...patterns: string[]) => new RegExp(`^(${patterns.join('|')})$`);

/** Where such paths are written, from the top of a dependency folder. Links are checked in each folder that is entered. */
const FOLDERS = whole('\\.?bin', '@[^/]+', 'lib', 'lib/(python|pypy)[^/]+', SITE_PACKAGES);
const FILES = whole(
  '\\.?bin/[^/]+',
  '\\.modules\\.yaml',
  '\\.pnpm-workspace-state[^/]*\\.json',
  'pyvenv\\.cfg',
  `${SITE_PACKAGES}/[^/]*(\\.pth|\\.egg-link|editable[^/]*\\.py|\\.dist-info/direct_url\\.json)`,
);

export interface Relocation {
  /** The checkout that the files name, and the one that they must. */
  from: string;
  to: string;
  /** Reads the originals, which a command may be changing, without following a link out of their checkout. */
  reader: Machine;
}

/** Writes a mended copy of each such file of `original` into `target`. They may be the same folder. */
export async function relocate(original: string, target: string, { from, to, reader }: Relocation): Promise<void> {
  async function replace(name: string, write: (path: string) => Promise<void>): Promise<void> {
    if (!(await makeFolders(target, dirname(name)))) return;
    await rm(join(target, name), { force: true });
    await write(join(target, name));
  }

  async function mendFile(name: string): Promise<void> {
    const stats = await entryAt(join(original, name));
    if (!stats?.isFile() || stats.size > MAX_SCRIPT_BYTES) return;
    const text = (await buffer(reader.readFile(join(original, name)))).toString('latin1');
    const mended = text.includes('\0') ? text : movePaths(text, from, to);
    if (mended !== text)
      await replace(name, (path) => writeFile(path, mended, { encoding: 'latin1', mode: stats.mode & 0o777 }));
  }

  async function mendFolder(folder: string): Promise<void> {
    const entries = (await readdir(join(original, folder), { withFileTypes: true }).catch(ignoring('ENOENT'))) ?? [];
    const mending = entries.map(async (entry) => {
      const name = join(folder, entry.name);
      if (entry.isSymbolicLink()) {
        const leadsTo = await readlink(join(original, name));
        const inside = leadsTo.startsWith('/') ? within(from, leadsTo) : undefined;
        if (inside !== undefined) await replace(name, (path) => symlink(join(to, inside), path));
      } else if (entry.isDirectory() && FOLDERS.test(name)) await mendFolder(name);
      else if (name.endsWith('.dist-info')) await mendFile(join(name, 'direct_url.json'));
      // A virtual environment's own settings may hold the password of an index.
      else if (name === 'pip.conf') await replace(name, (path) => writeFile(path, ''));
      else if (FILES.test(name)) await mendFile(name);
    });
    await Promise.all(mending);
  }

  await mendFolder('');
}

/** `text` is bytes, as latin1. */
function movePaths(text: string, from: string, to: string): string {
  const asBytes = (path: string) => Buffer.from(path).toString('latin1');
  const spellings = new Map([
    [`file://${encodeURI(from)}`, `file://${encodeURI(to)}`],
    [asBytes(from), asBytes(to)],
  ]);
  const escaped = [...spellings.keys()].map((path) => path.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'));
  const pattern = new RegExp(`(?<![\\w./-])(${escaped.join('|')})(?=[/"':\\s]|$)`, 'g');
  const moved = text.replace(pattern, (path) => spellings.get(path) as string);
  // The kernel ends an interpreter's path at a space, so a shell starts it instead, in lines that Python skips.
  const interpreter = `#!${asBytes(to)}`;
  if (!moved.startsWith(interpreter) || !/\s/.test(to)) return moved;
  const [, rest = '', options = '', body = ''] = /^(\S*)([^\n]*)\n(.*)/s.exec(moved.slice(interpreter.length)) ?? [];
  return `#!/bin/sh\n'''exec' "${asBytes(to).replace(/["$`\\]/g, '\\$&')}${rest}"${options} "$0" "$@"\n' '''\n${body}`;
}
