import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { machine, type } from 'node:os';
import { posix } from 'node:path';
import { ripgrepError, ripgrepPath, SEARCH_TIMEOUT_MS, type SearchRoot } from '@brood/machines/search';
import { OneAtATime, unlessAborted } from '@brood/shared';
import type { RemoteConnection } from '../connection/connection.ts';
import { sh } from '../connection/script.ts';
import { MachineLost } from '../errors.ts';

const uploads = new OneAtATime();

/** Thrown to stop a script's output. */
class Enough extends Error {}

/** The machine's own ripgrep, or else a copy of ours, if it runs there. */
export function findRipgrep(connection: RemoteConnection, folder: string): Promise<string> {
  const copy = posix.join(folder, '.ripgrep');
  return uploads.run(copy, async () => {
    const script = sh`command -v rg || { [ -x ${copy} ] && echo ${copy}; } || uname -sm`;
    const found = (await connection.run(script)).toString().trim();
    if (found.startsWith('/')) return found;
    const missing = `Searching needs ripgrep (rg) to be installed on this machine (${found}).`;
    if (found !== `${type()} ${machine()}`) throw new Error(missing);
    const program = await readFile(await ripgrepPath());
    await connection.run(
      sh`draft=${`${copy}-${randomUUID()}`}; trap 'rm -f "$draft"' EXIT
      cat >"$draft" && chmod 755 "$draft" && "$draft" --version >/dev/null 2>&1 && mv -f "$draft" ${copy} || fail ${missing}`,
      { input: { bytes: program.length, chunks: [program] } },
    );
    return copy;
  });
}

/** `realPath` is under the machine's root, and ripgrep follows no symlink from there. */
export function remoteSearchRoot(
  connection: RemoteConnection,
  program: string,
  { realPath, isFolder }: { realPath: string; isFolder: boolean },
  signal: AbortSignal,
): SearchRoot {
  return {
    isFolder,
    walkArgs: [],
    open: (name) => ({ path: isFolder ? `./${name}` : realPath, release() {} }),
    async ripgrep(args, onOutput) {
      const output = (chunk: Buffer) => {
        if (signal.aborted || !onOutput(chunk)) throw new Enough();
      };
      // Its exit code does not tell a bad pattern from a file that it could not read.
      const script = sh`cd ${isFolder ? realPath : '/'} || exit
        { complaint=$(${program} ${args} 2>&1 >&5); } 5>&1
        [ -z "$complaint" ] || fail "$complaint"`;
      const run = connection.run(script, { output, timeoutMs: SEARCH_TIMEOUT_MS }).catch((error) => {
        if (!(error instanceof Enough)) throw error instanceof MachineLost ? error : ripgrepError(error.message);
      });
      await unlessAborted(run, signal);
    },
  };
}
