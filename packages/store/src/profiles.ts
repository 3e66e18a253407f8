// What each process says of itself: its version, its configuration and its folders. It changes seldom, so it is kept
// apart from the heartbeat, which only carries its revision.
import { createHmac } from 'node:crypto';
import { type Config, type ConfigStatus, type FolderView, type Need, needsOf } from '@brood/shared';
import type { Redis } from 'ioredis';
import { globalKeys } from './keys.ts';

export interface Profile {
  version: string;
  config: ConfigStatus;
  /** The last few requests to reload that it has dealt with. */
  reloadIds?: string[];
  /** The needs that its configuration meets. */
  offers: Need[];
  /** Its data folder, and then its workspaces and projects. */
  folders: FolderView[];
  /** The ids of folders that its data folder has worked with, and that its configuration no longer names. */
  formerFolders: string[];
}

export interface KnownProfile extends Profile {
  /** Its offers and its folders. */
  has: ReadonlySet<string>;
}

export const indexProfile = (profile: Profile): KnownProfile => ({
  ...profile,
  has: new Set([
    ...profile.offers,
    ...needsOf(
      'folder',
      profile.folders.map(({ id }) => id),
    ),
  ]),
});

/** `latest` is what the configuration that was loaded last offers. It outlives its process for a while. */
export async function readProfiles(redis: Redis) {
  const [all, latest] = await Promise.all([
    redis.hgetall(globalKeys.profiles),
    redis.hget(globalKeys.latestConfig, 'offers'),
  ]);
  return {
    profiles: new Map(Object.entries(all).map(([id, json]) => [id, indexProfile(JSON.parse(json))])),
    latest: new Set<string>(JSON.parse(latest ?? '[]')),
  };
}

/** Where secrets are, or are often put. */
const SECRET_FIELDS = new Set(['apiKey', 'secret', 'headers', 'token', 'passphrase', 'env', 'args']);

/**
 * The same for processes that have the same configuration, secrets aside: a hash of one would let a guess be checked.
 * It is keyed as well, in case other text holds a secret.
 */
export function configIdOf(config: Config, key: string): string {
  const text = JSON.stringify(config, (name, value) => {
    if (SECRET_FIELDS.has(name)) return undefined;
    if (typeof value === 'string' && /url$/i.test(name)) return URL.parse(value)?.origin;
    return value instanceof Map ? [...value] : value;
  });
  return createHmac('sha256', key).update(text).digest('hex').slice(0, 8);
}
