import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '@brood/shared';
import type { Redis } from 'ioredis';
import type { Logger } from 'pino';
import { AGENDAS, PREFIX } from './keys.ts';

/**
 * Refusals that come before a script has run, and that pass. The last two last while a cluster moves our slot.
 * ioredis answers NOSCRIPT itself, but only once, and a flush can overtake that.
 */
const PASSING = /^(NOSCRIPT|LOADING|BUSY|MISCONF|OOM|READONLY|NOREPLICAS|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|ASK )/;
const RETRY_DELAY_MS = 250;

export type Script = (args: (string | number)[]) => Promise<unknown>;

/** Sends a script again for as long as Redis refuses it for a reason that passes. */
export async function untilTaken<Reply>(send: () => Promise<Reply>, log?: Logger): Promise<Reply> {
  for (let waits = 0; ; waits++) {
    try {
      return await send();
    } catch (error) {
      if (!PASSING.test(messageOf(error))) throw error;
      if (waits === 0) log?.warn(`Redis refuses work for now (${messageOf(error)}); waiting`);
      await sleep(RETRY_DELAY_MS);
    }
  }
}

/** A script made of these files, which is run until Redis takes it. */
export function loadScript(redis: Redis, log: Logger, parts: string[]): Script {
  const lua = parts
    .map((part) => readFileSync(new URL(`lua/${part}.lua`, import.meta.url), 'utf8'))
    .join('\n')
    .replace('$AGENDAS', `{ '${AGENDAS.join("', '")}' }`);
  const name = `brood-${parts.join('-')}`;
  redis.defineCommand(name, { numberOfKeys: 1, lua });
  const send = (Reflect.get(redis, name) as (key: string, args: unknown[]) => Promise<unknown>).bind(redis);
  return (args) => untilTaken(() => send(PREFIX, args), log);
}
