// The two endpoints of a transfer. What passes between them is buffered in a local file.

import { mkdtemp, open, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { localMachine, type Machine, runCommand } from '@brood/machines';
import { type Checkout, objectFormatOf } from '@brood/shared';
import type { RemoteConnection } from '../connection/connection.ts';
import { type Script, sh } from '../connection/script.ts';
import { prelude } from './git-scripts.ts';

/** Time enough for a large repository on a slow network. */
const STEP_TIMEOUT_MS = 30 * 60_000;
/** Keeps a machine from filling our disk. GitHub takes no larger push. */
const MAX_FETCH_BYTES = 2 * 1024 ** 3;

export interface Endpoint {
  /** Returns what the script prints. With `packFile`, it reads what the other side has packed. */
  run(script: Script, packFile?: PackFile): Promise<Buffer>;
  /** Saves what the script prints to a file, for the other endpoint. */
  pack(script: Script): Promise<PackFile>;
}

interface PackFile {
  path: string;
  bytes: number;
}

/**
 * Our side runs in the sandbox, where no link or pointer in the checkout leads out of it. That also hides the secret
 * files that a person put there, and records those that come from the machine as the child's own.
 */
export async function withEndpoints<T>(
  checkout: Checkout,
  remote: { connection: RemoteConnection; root: string; stateDir: string },
  job: (local: Endpoint, remote: Endpoint) => Promise<T>,
): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'brood-transfer-'));
  const { path: root, readable, writable } = checkout;
  const format = objectFormatOf(checkout.base);
  const sandbox = localMachine({
    root,
    readable,
    writable: [...writable, folder],
    secrets: checkout.secrets ?? false,
    isWorktree: true,
    sandbox: { network: false },
  });
  try {
    return await job(
      localEndpoint(sandbox, folder, prelude(root, join(root, '.git/brood'), format)),
      remoteEndpoint(remote.connection, sandbox, folder, prelude(remote.root, remote.stateDir, format)),
    );
  } finally {
    await sandbox.close();
    await rm(folder, { recursive: true, force: true });
  }
}

function localEndpoint(sandbox: Machine, folder: string, start: Script): Endpoint {
  let steps = 0;
  async function toFile(script: Script, input?: PackFile): Promise<string> {
    const step = join(folder, `${steps++}`);
    await writeFile(`${step}.sh`, sh`${start}; ${script}`.text, { flag: 'wx' });
    const command = sh`sh ${`${step}.sh`} <${input?.path ?? '/dev/null'} >${step}`.text;
    const { output, outcome } = await runCommand(sandbox, { command, timeoutMs: STEP_TIMEOUT_MS });
    if (outcome.status === 'exited' && outcome.exitCode === 0) return step;
    throw new Error(`git failed in the worktree: ${output.trim() || JSON.stringify(outcome)}`);
  }
  return {
    run: async (script, packFile) => buffer(sandbox.readFile(await toFile(script, packFile))),
    async pack(script) {
      const path = await toFile(script);
      return { path, bytes: (await stat(path)).size };
    },
  };
}

function remoteEndpoint(connection: RemoteConnection, sandbox: Machine, folder: string, start: Script): Endpoint {
  const timeoutMs = STEP_TIMEOUT_MS;
  return {
    run(script, packFile) {
      const input = packFile && { bytes: packFile.bytes, chunks: sandbox.readFile(packFile.path) };
      return connection.run(sh`${start}; ${script}`, { input, timeoutMs });
    },
    async pack(script) {
      const packFile = { path: join(folder, 'fetched'), bytes: 0 };
      const file = await open(packFile.path, 'wx');
      const output = (chunk: Buffer) => {
        packFile.bytes += chunk.length;
        if (packFile.bytes > MAX_FETCH_BYTES)
          throw new Error(`The work is over the limit of ${MAX_FETCH_BYTES} bytes.`);
        return file.appendFile(chunk);
      };
      await connection.run(sh`${start}; ${script}`, { output, timeoutMs }).finally(() => file.close());
      return packFile;
    },
  };
}
