// Which shared prefixes a provider is caching or has cached, so that only one executor's call pays to write each.
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { StoreContext } from './context.ts';
import { globalKeys } from './keys.ts';
import { ignore } from './signals.ts';

/** Providers keep a prefix for at least five minutes from the start of the last request that used it. */
export const PROMPT_CACHE_MS = 240_000;
/** Small beside the time that a model takes to begin its reply. */
const POLL_MS = 50;

/** Says whether the provider began its reply, and so has cached the prefix. Only the first call counts. */
export type EndCacheWrite = (isCached: boolean) => void;

export class PromptCaches {
  readonly #context: StoreContext;
  /** For each prefix, resolves once this process's calls need wait no longer. */
  readonly #ready = new LRUCache<string, Promise<void>>({ max: 1000, ttl: PROMPT_CACHE_MS });

  constructor(context: StoreContext) {
    this.#context = context;
  }

  /** Resolves when a call with this prefix may be made: to a function if it is the first, which the others wait for. */
  async join(prefix: string, maxWaitMs: number): Promise<EndCacheWrite | undefined> {
    const known = this.#ready.get(prefix);
    if (known) return known.then(() => undefined);
    const { read, writer } = this.#context;
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#ready.set(prefix, promise);
    const timer = setTimeout(resolve, maxWaitMs).unref();
    const key = globalKeys.promptCache(prefix);
    const { failed } = await writer.commit(
      [['is', '0', 'EXISTS', key]],
      [['SET', key, 'writing', 'PX', `${maxWaitMs}`]],
    );
    let isOver = false;
    const end: EndCacheWrite = (isCached) => {
      if (isOver) return;
      isOver = true;
      clearTimeout(timer);
      resolve();
      if (!isCached) this.#ready.delete(prefix);
      if (!failed)
        writer.write(isCached ? ['SET', key, 'cached', 'PX', `${PROMPT_CACHE_MS}`] : ['DEL', key]).catch(ignore);
    };
    if (!failed) return end;

    let state = await read<string | null>('GET', key);
    for (
      const deadline = Date.now() + maxWaitMs;
      state === 'writing' && Date.now() < deadline;
      state = await read('GET', key)
    )
      await sleep(POLL_MS);
    end(state === 'cached');
    return undefined;
  }
}
