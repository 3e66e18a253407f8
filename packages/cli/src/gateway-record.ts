// How commands find a running Brood. Each gateway keeps a record in the data folder and holds a lock on it, so that
// one left by a crash is known to be stale, and the admin token is never sent to whatever took the port since.
import { randomUUID } from 'node:crypto';
import { closeSync, writeFileSync } from 'node:fs';
import { mkdir, readdir, readFile, rename, rm } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { tryLock, waitForLock } from './file-lock.ts';

/** Nobody else knows the draft's name, so its lock is free at the first try. */
const LOCK_TIMEOUT_MS = 1000;

export interface GatewayRecord {
  url: string;
  dashboardUrl: string;
  producerRedisUrl?: string;
}

/** `host` is given for a gateway that listens on every address, and so can be reached by that name. */
type StoredRecord = GatewayRecord & { host?: string };

/** In another container on the same data folder, the gateway's loopback address would be that container's own. */
function asSeenFromHere({ host, ...record }: StoredRecord): GatewayRecord {
  if (host === undefined || host === hostname()) return record;
  return { ...record, url: `http://${host}:${new URL(record.url).port || 80}` };
}

/** Returns the function that withdraws the record. */
export async function recordGateway(
  dataDir: string,
  record: GatewayRecord,
  listensOn?: string,
): Promise<() => Promise<void>> {
  await findGateway(dataDir); // Clears what crashes left.
  const draft = join(await recordsDir(dataDir), `${Date.now()}-${randomUUID()}`);
  const lock = await waitForLock(draft, 'exclusive', LOCK_TIMEOUT_MS);
  writeFileSync(
    lock,
    JSON.stringify({ ...record, host: listensOn === '0.0.0.0' || listensOn === '::' ? hostname() : undefined }),
  );
  await rename(draft, `${draft}.json`);
  return async () => {
    await rm(`${draft}.json`, { force: true });
    closeSync(lock);
  };
}

/** The longest-running gateway on this data folder, if any runs. */
export async function findGateway(dataDir: string): Promise<GatewayRecord | undefined> {
  const dir = await recordsDir(dataDir);
  for (const name of (await readdir(dir)).filter((name) => name.endsWith('.json')).sort()) {
    const file = join(dir, name);
    const abandoned = await tryLock(file, 'shared');
    if (abandoned === undefined) {
      const content = await readFile(file, 'utf8').catch(() => ''); // It may have been withdrawn just now.
      if (content) return asSeenFromHere(JSON.parse(content));
    } else {
      closeSync(abandoned);
      await rm(file, { force: true });
    }
  }
  return undefined;
}

async function recordsDir(dataDir: string): Promise<string> {
  const dir = join(dataDir, 'gateways');
  await mkdir(dir, { recursive: true, mode: 0o700 });
  return dir;
}
