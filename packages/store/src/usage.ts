// Usage is counted in the commit that charges it, and goes to the history database with each batch of moves.
import {
  type Change,
  invalid,
  isInUsageQuery,
  MAX_USAGE_GROUPS,
  NO_AMOUNTS,
  refuse,
  sumUsage,
  USAGE_AMOUNTS,
  type UsageQuery,
  type UsageRow,
  type UsageSum,
  usageSince,
} from '@brood/shared';
import type { Commit } from './commit.ts';
import type { StoreContext } from './context.ts';
import type { History } from './history.ts';
import { globalKeys } from './keys.ts';

export function encodeUsage(commit: Commit, { runs, now }: Change): void {
  for (const { before, after } of runs.values()) {
    const row = after && usageSince(before.version > 0 ? before : undefined, after, now);
    if (!row) continue;
    for (const amount of USAGE_AMOUNTS)
      if (row[amount] !== 0)
        commit.sum(
          globalKeys.usage,
          JSON.stringify([row.principal, row.agent, row.model, row.day, amount]),
          row[amount],
        );
  }
}

/** One for each field of a hash. */
export function usageRowsOf(words: string[]): UsageRow[] {
  const rows: UsageRow[] = [];
  for (let at = 0; at < words.length; at += 2) {
    const [principal, agent, model, day, amount] = JSON.parse(words[at] as string);
    rows.push({ principal, agent, model, day, ...NO_AMOUNTS, [amount]: Number(words[at + 1]) });
  }
  return rows;
}

export class UsageSums {
  readonly #context: StoreContext;
  readonly #history: History;

  constructor(context: StoreContext, history: History) {
    this.#context = context;
    this.#history = history;
  }

  async read(query: UsageQuery): Promise<UsageSum[]> {
    const { read } = this.#context;
    const [epoch, moving, counting] = await read<[string | null, string[], string[]]>('unmovedUsage');
    const moved = (await this.#history.read((reader) => reader.usage(query))) ?? { sums: [], epoch: 0 };
    const hasMovedSince = moved.epoch > Number(epoch) && (await read('GET', globalKeys.usageEpoch)) !== epoch;
    const unmoved = hasMovedSince ? [] : [...(moved.epoch < Number(epoch) ? moving : []), ...counting];
    const sums = sumUsage(
      [...moved.sums, ...usageRowsOf(unmoved).filter((row) => isInUsageQuery(row, query))],
      query.groupBy,
    );
    if (sums.length <= MAX_USAGE_GROUPS) return sums;
    const advice = 'Group by less, or ask for fewer days or for one principal.';
    return refuse(invalid('too_many_groups', `The report would have over ${MAX_USAGE_GROUPS} groups. ${advice}`));
  }
}
