// The two ends of a transfer. What passes between them waits in a file of ours.

import { mkdtemp, open, rm, stat, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { localMachine, type Machine, runCommand } from '@brood/machines';
import { type Checkout, objectFormatOf } from '@brood/shared';
import type { Link } from '../connection/connection.ts';
import { type Script, sh } from '../connection/script.ts';
import { prelude } from './git-scripts.ts';

/** Time enough for a large repository on a slow line. */
const STEP_TIMEOUT_MS = 30 * 60_000;
/** Keeps a machine from filling our disk. GitHub takes no larger push. */
const MAX_FETCH_BYTES = 2 * 1024 ** 3;

export interface Side {
  /** Returns what the script prints. With `parcel`, it reads what the other side has packed. */
  run(script: Script, parcel?: Parcel): Promise<Buffer>;
  /** Keeps what the script prints, for the other side. */
  pack(script: Script): Promise<Parcel>;
}

interface Parcel {
  path: string;
  bytes: number;
}

/** Our side runs in the sandbox, where no link or pointer in the checkout leads out of it. */
export async function withSides<T>(
  checkout: Checkout,
  there: { link: Link; root: string; own: string },
  job: (here: Side, there: Side) => Promise<T>,
): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'brood-transfer-'));
  const { path: root, readable, writable } = checkout;
  const format = objectFormatOf(checkout.base);
  const sandbox = localMachine({ root, readable, writable: [...writable, folder], sandbox: { network: false } });
  try {
    return await job(
      localSide(sandbox, folder, prelude(root, join(root, '.git/brood'), format)),
      remoteSide(there.link, sandbox, folder, prelude(there.root, there.own, format)),
    );
  } finally {
    await sandbox.close();
    await rm(folder, { recursive: true, force: true });
  }
}

function localSide(sandbox: Machine, folder: string, start: Script): Side {
  let steps = 0;
  async function toFile(script: Script, input?: Parcel): Promise<string> {
    const step = join(folder, `${steps++}`);
    await writeFile(`${step}.sh`, sh`${start}; ${script}`.text, { flag: 'wx' });
    const command = sh`sh ${`${step}.sh`} <${input?.path ?? '/dev/null'} >${step}`.text;
    const { output, outcome } = await runCommand(sandbox, { command, timeoutMs: STEP_TIMEOUT_MS });
    if (outcome.status === 'exited' && outcome.exitCode === 0) return step;
    throw new Error(`git failed in the worktree: ${output.trim() || JSON.stringify(outcome)}`);
  }
  return {
    run: async (script, parcel) => buffer(sandbox.readFile(await toFile(script, parcel))),
    async pack(script) {
      const path = await toFile(script);
      return { path, bytes: (await stat(path)).size };
    },
  };
}

function remoteSide(link: Link, sandbox: Machine, folder: string, start: Script): Side {
  const timeoutMs = STEP_TIMEOUT_MS;
  return {
    run(script, parcel) {
      const input = parcel && { bytes: parcel.bytes, chunks: sandbox.readFile(parcel.path) };
      return link.run(sh`${start}; ${script}`, { input, timeoutMs });
    },
    async pack(script) {
      const parcel = { path: join(folder, 'fetched'), bytes: 0 };
      const file = await open(parcel.path, 'wx');
      const output = (chunk: Buffer) => {
        parcel.bytes += chunk.length;
        if (parcel.bytes > MAX_FETCH_BYTES) throw new Error(`The work is over the limit of ${MAX_FETCH_BYTES} bytes.`);
        return file.appendFile(chunk);
      };
      await link.run(sh`${start}; ${script}`, { output, timeoutMs }).finally(() => file.close());
      return parcel;
    },
  };
}
