import { randomUUID } from 'node:crypto';
import { posix } from 'node:path';
import { checkPath, type FolderEntry, fileError, MAX_UPDATE_BYTES } from '@brood/machines';
import { OneAtATime } from '@brood/shared';
import type { RemoteConnection, RunOptions } from '../connection/connection.ts';
import { type Script, sh } from '../connection/script.ts';
import { MachineLost } from '../errors.ts';

/** More than one tool result holds, so most reads are a single call. */
const BLOCK_BYTES = 64 * 1024;
/** A caller that wants a second chunk is probably reading a large file, and each call costs a round trip. */
const LATER_BLOCKS = 64;

/**
 * Sets `real` to where `path` leads once every link is followed, whether or not anything is there yet, and fails
 * unless that is under `root`. The dot after `readlink` keeps a name's own last newline. 40 links is Linux's limit.
 */
const LOCATE = sh`
cd -P "$root" 2>/dev/null || fail "the working folder, $root, is gone"
root=$PWD rest= links=0
until cd -P "\${path:-/}" 2>/dev/null; do
  if [ -L "$path" ]; then
    [ $((links += 1)) -le 40 ] || fail 'too many symbolic links'
    to=$(readlink "$path" && echo .) || exit
    case $to in /*) path=\${to%??} ;; *) path=\${path%/*}/\${to%??} ;; esac
  else
    rest=/\${path##*/}$rest path=\${path%/*}
  fi
done
real=\${PWD%/}$rest
case $real/ in */../*) false ;; "$root"/*) ;; *) false ;; esac || fail "leads outside the working folder, $root"`;

const EXISTS = sh`[ -e "$real" ] || fail 'no such file or directory'`;
const IS_FOLDER = sh`${EXISTS}; [ -d "$real" ] || fail 'not a directory'`;
const IS_FILE = sh`${EXISTS}
[ ! -d "$real" ] || fail 'a folder, not a file'
[ -f "$real" ] || fail 'not a regular file'`;
const IS_READABLE = sh`[ -r "$real" ] || fail 'permission denied'`;

const LIST = sh`${IS_FOLDER}; ${IS_READABLE}; cd "$real" || exit
for name in * .[!.]* ..?*; do
  if [ -L "$name" ]; then kind=link
  elif [ -d "$name" ]; then kind=folder
  elif [ -f "$name" ]; then kind=file
  elif [ -e "$name" ]; then kind=other
  else continue; fi
  printf '%s/%s\000' $kind "$name"
done`;

const KINDS = ['file', 'folder', 'link'] as const;

const writes = new OneAtATime();

export interface RemotePlace {
  /** An absolute path on the machine. File operations stay inside it. */
  root: string;
  /** Where relative paths start and commands run. Default: `root`. */
  cwd?: string;
}

export class RemoteFiles {
  readonly #connection: RemoteConnection;
  readonly #place: RemotePlace;
  /** Writes go one at a time for the whole root, as finding which file a path names would cost a round trip. */
  readonly #writesKey: string;

  constructor(connection: RemoteConnection, machineName: string, place: RemotePlace) {
    this.#connection = connection;
    this.#place = place;
    this.#writesKey = `${machineName}:${place.root}`;
  }

  async *read(path: string): AsyncGenerator<Buffer> {
    // Stopping at the size it had ends the reading of a file that keeps growing.
    let size = Infinity;
    for (let block = 0, count = 1; block * BLOCK_BYTES < size; block += count, count = LATER_BLOCKS) {
      const reply = await this.#runOnPath(
        path,
        sh`${IS_FILE}; ${IS_READABLE}; wc -c <"$real" && dd bs=${BLOCK_BYTES} skip=${block} count=${count} <"$real"`,
      );
      const start = reply.indexOf('\n') + 1;
      size = Math.min(size, Number(reply.toString('latin1', 0, start)));
      if (start === reply.length) return;
      yield reply.subarray(start);
    }
  }

  async *list(path: string): AsyncGenerator<FolderEntry> {
    for (const entry of (await this.#runOnPath(path, LIST)).toString().split('\0').slice(0, -1)) {
      const [kind, name = ''] = entry.split('/');
      yield { name, kind: KINDS.find((known) => known === kind) ?? 'other' };
    }
  }

  async realPath(path: string): Promise<string> {
    return (await this.#runOnPath(path, sh`printf %s "$real"`)).toString();
  }

  /** The real path of a folder under the root. */
  async findFolder(path: string): Promise<string> {
    return (await this.#runOnPath(path, sh`${IS_FOLDER}; printf %s "$real"`)).toString();
  }

  /** The real path of a folder or regular file under the root. */
  async findFileOrFolder(path: string): Promise<{ realPath: string; isFolder: boolean }> {
    const script = sh`if [ -d "$real" ]; then printf d; else ${IS_FILE}; printf f; fi; printf %s "$real"`;
    const reply = (await this.#runOnPath(path, script)).toString();
    return { realPath: reply.slice(1), isFolder: reply[0] === 'd' };
  }

  write(path: string, content: string | Buffer): Promise<void> {
    return writes.run(this.#writesKey, () => this.#replace(path, Buffer.from(content)));
  }

  update(path: string, change: (content: Buffer) => Buffer, create = false): Promise<void> {
    return writes.run(this.#writesKey, async () => {
      const content = await this.#runOnPath(
        path,
        sh`${create ? sh`[ -e "$real" ] || exit 0` : []}
        ${IS_FILE}; ${IS_READABLE}; size=$(($(wc -c <"$real"))) max=${MAX_UPDATE_BYTES}
        [ $size -le $max ] || fail "$size bytes is over the limit of $max; change it with a command"
        cat "$real"`,
      );
      await this.#replace(path, await withPathInErrors(path, async () => change(content)));
    });
  }

  /** Writes beside the target and renames, so a dropped connection or a full disk loses nothing. */
  async #replace(path: string, content: Buffer): Promise<void> {
    if (path.endsWith('/')) throw fileError(path, new Error('names a folder, not a file'));
    const script = sh`
      draft=\${real%/*}/${`.brood-${randomUUID()}.tmp`}
      trap 'rm -f "$draft" 2>/dev/null' EXIT
      if [ -e "$real" ]; then
        ${IS_FILE}
        [ -w "$real" ] || fail 'permission denied'
        cp -p "$real" "$draft" || exit
      else
        mkdir -p "\${real%/*}" || exit
      fi
      cat >"$draft" && [ $(wc -c <"$draft") -eq ${content.length} ] && mv -f "$draft" "$real"`;
    await this.#runOnPath(path, script, { input: { bytes: content.length, chunks: content.length ? [content] : [] } });
  }

  #runOnPath(path: string, script: Script, options?: RunOptions): Promise<Buffer> {
    const { root, cwd = root } = this.#place;
    return withPathInErrors(path, () => {
      checkPath(path);
      return this.#connection.run(
        sh`root=${root} path=${posix.resolve(root, cwd, path)}; ${LOCATE}; ${script}`,
        options,
      );
    });
  }
}

async function withPathInErrors<T>(path: string, act: () => Promise<T>): Promise<T> {
  try {
    return await act();
  } catch (error) {
    throw error instanceof MachineLost ? error : fileError(path, error);
  }
}
