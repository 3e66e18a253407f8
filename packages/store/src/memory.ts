import { getHeapStatistics } from 'node:v8';
import type { Logger } from 'pino';
import type { Info } from './connection.ts';

/** Bounds on this process's memory are shares of its heap's limit, so they fit a small container and a large host. */
export const heapShare = (share: number): number => Math.floor(getHeapStatistics().heap_size_limit * share);

/** Shares of `maxmemory`. The last tenth is left to work that has been accepted; the gap keeps the state from flapping. */
const FULL_ABOVE = 0.9;
const ROOM_BELOW = 0.87;

/** How much of `maxmemory` is used, counted as Redis counts it; 0 if there is no limit. */
function usedShare({ used_memory, mem_not_counted_for_evict = '0', maxmemory }: Info): number {
  return Number(maxmemory) > 0 ? (Number(used_memory) - Number(mem_not_counted_for_evict)) / Number(maxmemory) : 0;
}

export const isNearlyFull = (info: Info): boolean => usedShare(info) > FULL_ABOVE;

/** Whether Redis has room for new work, as of the last heartbeat. */
export class RedisMemory {
  readonly #log: Logger;
  #room: PromiseWithResolvers<void> | undefined;

  constructor(log: Logger) {
    this.#log = log;
  }

  get isFull(): boolean {
    return this.#room !== undefined;
  }

  /** Callers go on in the order in which they came. */
  async room(): Promise<void> {
    await this.#room?.promise;
  }

  note(info: Info): void {
    const share = usedShare(info);
    if (!this.#room && isNearlyFull(info)) {
      this.#room = Promise.withResolvers();
      this.#log.warn(`Redis has used ${Math.round(share * 100)}% of its maxmemory; new work is refused`);
    } else if (this.#room && share < ROOM_BELOW) {
      this.#room.resolve();
      this.#room = undefined;
      this.#log.info('Redis has room again; new work is accepted');
    }
  }
}
