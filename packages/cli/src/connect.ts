import { Brood } from '@brood/client';
import { adminToken, prepareDataDir } from '@brood/service/data-folder';
import { findGateway } from './gateway-record.ts';

const PROBE_TIMEOUT_MS = 5000;

/** Requests under way at once: enough to share Redis's disk syncs. It does not limit how many tasks run. */
export const REQUESTS_AT_ONCE = 32;

export interface ClientFlags {
  url?: string;
  data?: string;
  json?: boolean;
}

const addressOf = (url: string): string => url.replace('//localhost', '//127.0.0.1').replace(/\/+$/, '');

export interface Address {
  url: string;
  token: string | undefined;
  /** It runs on the data folder, and is therefore known to be up. */
  local: boolean;
}

/** The Brood at `--url`, else the one that runs on the data folder, if one does. */
export async function locateBrood({ url, data }: ClientFlags): Promise<Address | undefined> {
  const token = process.env.BROOD_TOKEN?.trim();
  if (url && token) return { url, token, local: false };
  const dataDir = await prepareDataDir(data);
  const gateway = await findGateway(dataDir);
  // The data folder's token goes to the data folder's Brood, and nowhere else.
  if (url && (!gateway || addressOf(url) !== gateway.url)) return { url, token, local: false };
  return gateway && { url: gateway.url, token: await adminToken(dataDir), local: true };
}

export async function findBrood(flags: ClientFlags): Promise<Brood | undefined> {
  const found = await locateBrood(flags);
  return found && (found.local ? new Brood({ url: found.url, token: found.token }) : connectAfterProbe(found.url));
}

export async function connect(flags: ClientFlags): Promise<Brood> {
  const brood = await findBrood(flags);
  if (brood) return brood;
  const dataDir = await prepareDataDir(flags.data);
  throw new Error(`no Brood is running on ${dataDir}: start one with \`brood up\`, or set BROOD_URL`);
}

/** For a command that starts a Brood if none runs, when one does. */
export function refuseOtherConfig({ config }: { config?: string }): void {
  if (config && config !== process.env.BROOD_CONFIG)
    throw new Error('a Brood is already running, with its own configuration: leave out --config, or stop it');
}

/** A client waits out a restart, but an address that has never answered is more likely a mistake. */
async function connectAfterProbe(url: string): Promise<Brood> {
  const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
  await new Brood({ url, retryForMs: 0 }).request('GET', '/healthz', { signal }).catch((error) => {
    throw signal.aborted ? new Error(`Cannot reach Brood at ${url}: no answer`) : error;
  });
  return new Brood({ url });
}
