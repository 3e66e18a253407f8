// Starts a Brood that outlasts the command that needs it.
import { spawn } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { prepareDataDir } from '@brood/service/data-folder';
import { serverOptions } from '../bin/heap.js';
import { waitForLock } from './file-lock.ts';
import { isFree } from './free-port.ts';
import { findGateway } from './gateway-record.ts';
import { OWN_COMMAND } from './own-command.ts';
import { DEFAULT_PORT } from './services.ts';
import type { ServeFlags } from './start-brood.ts';

/** As long as the private Redis may take to load its data. */
const START_TIMEOUT_MS = 300_000;
const POLL_MS = 50;
/** Time for whoever stopped Brood to restart it themselves. */
export const RESTART_AFTER_MS = 5000;

export interface Started {
  url: string;
  pid: string;
  logFile: string;
}

/**
 * Undefined if one runs already. Of several clients that open at once, only the first starts one.
 * `unasked`: nobody typed the command here, as when an editor runs it.
 */
export async function startInBackground(flags: ServeFlags, { unasked = false } = {}): Promise<Started | undefined> {
  const dataDir = await prepareDataDir(flags.data);
  const lock = await waitForLock(join(dataDir, 'starting.lock'), 'exclusive', START_TIMEOUT_MS);
  try {
    if (await findGateway(dataDir)) return undefined;
    // Opening an editor in a folder is no consent to the programs and providers that a brood.json5 there may name.
    if (unasked) await (await import('@brood/service')).noteWorkspace(dataDir, process.cwd());
    return await launch(flags, dataDir);
  } finally {
    closeSync(lock);
  }
}

async function launch({ config, port, redis, database }: ServeFlags, dataDir: string): Promise<Started> {
  const logFile = join(dataDir, 'brood.log');
  const log = openSync(logFile, 'a', 0o600);
  const freePort = port === DEFAULT_PORT && !(await isFree(port)) ? 0 : port;
  // If it restarted itself for these flags, it would close the descriptor that it is watched by.
  const up = [
    ...OWN_COMMAND.toSpliced(1, 0, ...serverOptions.flags),
    'up',
    '--data',
    dataDir,
    '--port',
    String(freePort),
  ];
  // Through a shell that exits, since some clients end every descendant of a server. Brood alone then holds descriptor 3.
  const shell = spawn('/bin/sh', ['-c', '"$@" >&2 & echo $!', 'sh', ...up], {
    env: { ...serverOptions.env, BROOD_CONFIG: config, REDIS_URL: redis, BROOD_DATABASE_URL: database },
    detached: true,
    stdio: ['ignore', 'pipe', log, 'pipe'],
  });
  closeSync(log);
  const exitPipe = (shell.stdio[3] as Readable).resume();
  const pid = (await text(shell.stdout as Readable)).trim();
  try {
    for (
      const deadline = Date.now() + START_TIMEOUT_MS;
      !exitPipe.closed && Date.now() < deadline;
      await sleep(POLL_MS)
    ) {
      const gateway = await findGateway(dataDir);
      if (gateway) return { url: gateway.url, pid, logFile };
    }
  } finally {
    exitPipe.destroy();
  }
  const lastLine = (await readFile(logFile, 'utf8')).trim().split('\n').at(-1);
  throw new Error(`Brood did not start; ${logFile} ends: ${lastLine}`);
}
