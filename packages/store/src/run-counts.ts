// How many runs are unfinished, and how many have ended: for the fleet's page, and at no cost to a run that never waits.
import { type Ended, type RunCountsView, WAITING_FOR } from '@brood/shared';
import { EndedInRedis } from './ended-in-redis.ts';
import type { History } from './history.ts';
import { globalKeys, TURNS } from './keys.ts';
import type { Read } from './reader.ts';

interface EndedRuns {
  counts: Record<Ended['status'], number>;
  sampleIds: string[];
}

/** This share of some ids, spread evenly over them. */
const shareOf = (ids: string[], share: number): string[] =>
  ids.filter((_, at) => Math.ceil((at + 1) * share) > Math.ceil(at * share));

export class RunCounts {
  readonly #read: Read;
  readonly #history: History;
  readonly #inRedis: EndedInRedis;

  constructor(read: Read, history: History) {
    this.#read = read;
    this.#history = history;
    this.#inRedis = new EndedInRedis(read);
  }

  /** Whatever is unfinished, and is neither waiting nor being worked on, is queued: for a slot, its lane or its worktree. */
  async unfinished(): Promise<RunCountsView> {
    const size = (index: string) => this.#read<number>('ZCARD', globalKeys.runs(index));
    const [all, held, saving, stuckDeliveries, waits] = await Promise.all([
      size('unfinished'),
      this.#read<number>('HLEN', globalKeys.held(TURNS)),
      size('for:saving'),
      size('stuck'),
      Promise.all(WAITING_FOR.map(async (reason) => [reason, await size(`for:${reason}`)] as const)),
    ]);
    const running = held + saving;
    const waiting = waits.reduce((sum, [, count]) => sum + count, 0);
    const waitingFor = Object.fromEntries(waits.filter(([, count]) => count > 0));
    return { queued: Math.max(0, all - running - waiting), running, waiting, waitingFor, stuckDeliveries };
  }

  /** The runs that ended in each of `count` intervals from `from` on, with a sample of about `sampleSize` of each. */
  async ended(from: number, intervalMs: number, count: number, sampleSize: number): Promise<EndedRuns[]> {
    const inRedis = Map.groupBy(await this.#inRedis.since(from), ({ endedAt }) =>
      Math.floor((endedAt - from) / intervalMs),
    );
    const readInterval = async (_: unknown, index: number): Promise<EndedRuns> => {
      const [start, here] = [from + index * intervalMs, inRedis.get(index) ?? []];
      const moved = await this.#history.read((reader) => reader.endedBetween(start, start + intervalMs, sampleSize));
      const { outcomes = [], sampleIds = [] } = moved ?? {};
      const counts = { done: 0, failed: 0, timeout: 0, cancelled: 0 };
      for (const { status } of here) counts[status]++;
      for (const { status, count } of outcomes) counts[status as Ended['status']] += count;
      const all = Object.values(counts).reduce((sum, count) => sum + count);
      const share = Math.min(1, sampleSize / all);
      const movedShare = Math.min(1, (share * (all - here.length)) / sampleIds.length);
      const ids = here.map(({ id }) => id);
      return { counts, sampleIds: [...new Set([...shareOf(ids, share), ...shareOf(sampleIds, movedShare)])] };
    };
    return Promise.all(Array.from({ length: count }, readInterval));
  }
}
