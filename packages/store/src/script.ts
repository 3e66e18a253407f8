import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, SUMMARY_FIELDS, WORK_ITEMS } from '@brood/shared';
import type { Redis } from 'ioredis';
import type { Logger } from 'pino';
import {
  AGENDAS,
  channels,
  FILES_VERSION,
  globalKeys,
  PREFIX,
  SESSION_FIELDS,
  scriptKeys,
  TURNS,
  treeKeys,
} from './keys.ts';

/**
 * Refusals that come before a script has run, and that pass. The last two last while a cluster moves our slot.
 * ioredis answers NOSCRIPT itself, but only once, and a flush can overtake that.
 */
const TEMPORARY = /^(NOSCRIPT|LOADING|BUSY|MISCONF|OOM|READONLY|NOREPLICAS|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|ASK )/;
const RETRY_DELAY_MS = 250;

export type Script = (args: (string | number)[]) => Promise<unknown>;

/** Sends a script again for as long as Redis refuses it for a reason that passes. */
export async function retryWhileRefused<Reply>(send: () => Promise<Reply>, log?: Logger): Promise<Reply> {
  for (let waits = 0; ; waits++) {
    try {
      return await send();
    } catch (error) {
      if (!TEMPORARY.test(messageOf(error))) throw error;
      if (waits === 0) log?.warn(`Redis refuses work for now (${messageOf(error)}); waiting`);
      await sleep(RETRY_DELAY_MS);
    }
  }
}

/** What the scripts refer to as `$group.name`, so that no key or service is named in Lua. */
const NAMES: Record<string, Record<string, string | readonly string[] | ((id: string) => string)>> = {
  keys: { ...treeKeys, ...globalKeys, ...scriptKeys },
  fields: { session: SESSION_FIELDS, summary: SUMMARY_FIELDS, filesVersion: FILES_VERSION },
  channels,
  services: WORK_ITEMS,
  agendas: { all: AGENDAS, turns: TURNS },
};

function literalOf(reference: string, group: string, name: string): string {
  const value = NAMES[group]?.[name];
  if (!value) throw new Error(`a script refers to ${reference}, which does not exist`);
  return `'${[typeof value === 'function' ? value('') : value].flat().join("', '")}'`;
}

export const luaOf = (parts: string[]): string =>
  parts
    .map((part) => readFileSync(new URL(`lua/${part}.lua`, import.meta.url), 'utf8'))
    .join('\n')
    .replace(/\$(\w+)\.(\w+)/g, literalOf);

/** A script made of these files, which is run until Redis takes it. */
export function loadScript(redis: Redis, log: Logger, parts: string[]): Script {
  const name = `brood-${parts.join('-')}`;
  redis.defineCommand(name, { numberOfKeys: 1, lua: luaOf(parts) });
  const send = (Reflect.get(redis, name) as (key: string, args: unknown[]) => Promise<unknown>).bind(redis);
  return (args) => retryWhileRefused(() => send(PREFIX, args), log);
}
