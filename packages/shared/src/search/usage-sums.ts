// Usage by day, principal, agent and model. It is counted as it is spent, so it outlives the runs.
import type { Run } from '../records/run.ts';
import {
  NANO_PER_USD,
  NO_USAGE,
  USAGE_AMOUNTS,
  type Usage,
  type UsageAmounts,
  type UsageDimension,
  type UsageKey,
  type UsageRow,
} from '../records/usage.ts';
import { DAY_MS } from '../time.ts';

/** A sum has only the dimensions that it is grouped by. */
export type UsageSum = Partial<UsageKey> & UsageAmounts;

export interface UsageQuery extends Partial<Omit<UsageKey, 'day'>> {
  groupBy: UsageDimension[];
  /** Both are included. */
  firstDay?: string;
  lastDay?: string;
}

/** A report of this many groups is about two megabytes. */
export const MAX_USAGE_GROUPS = 10_000;

let lastDay = { number: Number.NaN, text: '' };

export function dayOf(time: number): string {
  const number = Math.floor(time / DAY_MS);
  if (number !== lastDay.number) lastDay = { number, text: new Date(time).toISOString().slice(0, 10) };
  return lastDay.text;
}

/**
 * What a run has used since it was `before`. A run is counted from when it has a model: from its admission, or for one
 * of release 251118b, from its next model call or its move to the history database.
 */
export function usageSince(before: Run | undefined, after: Run, at: number): UsageRow | undefined {
  const { model, usage } = after.progress;
  const isCounted = before?.progress.model !== undefined;
  const earlier = isCounted ? before.progress.usage : NO_USAGE;
  if (model === undefined || (isCounted && usage === earlier)) return undefined;
  return {
    principal: after.spec.authority.principal.id,
    agent: after.spec.agentId,
    model,
    day: dayOf(at),
    runs: isCounted ? 0 : 1,
    inputTokens: usage.inputTokens - earlier.inputTokens,
    outputTokens: usage.outputTokens - earlier.outputTokens,
    cachedInputTokens: usage.cachedInputTokens - earlier.cachedInputTokens,
    nanoUsd: Math.round((usage.usd - earlier.usd) * NANO_PER_USD),
  };
}

export const isInUsageQuery = (row: UsageRow, query: UsageQuery): boolean =>
  (['principal', 'agent', 'model'] as const).every((name) => (query[name] ?? row[name]) === row[name]) &&
  row.day >= (query.firstDay ?? row.day) &&
  row.day <= (query.lastDay ?? row.day);

export const NO_AMOUNTS: UsageAmounts = { runs: 0, inputTokens: 0, outputTokens: 0, cachedInputTokens: 0, nanoUsd: 0 };

/** One sum for each combination of these dimensions, in their order. */
export function sumUsage(rows: UsageSum[], groupBy: readonly UsageDimension[]): UsageSum[] {
  const sums = new Map<string, UsageSum>();
  for (const row of rows) {
    const key = groupBy.map((name) => row[name]).join('\0');
    const sum = sums.get(key) ?? { ...Object.fromEntries(groupBy.map((name) => [name, row[name]])), ...NO_AMOUNTS };
    for (const amount of USAGE_AMOUNTS) sum[amount] += row[amount];
    sums.set(key, sum);
  }
  return [...sums].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, sum]) => sum);
}

export type UsageTotal = Usage & { runs: number };
export type UsageGroup = Partial<UsageKey> & UsageTotal;

export interface UsageReport {
  groups: UsageGroup[];
  total: UsageTotal;
}

export function usageReport(sums: UsageSum[]): UsageReport {
  const view = ({ nanoUsd, ...sum }: UsageSum): UsageGroup => ({
    ...sum,
    totalTokens: sum.inputTokens + sum.outputTokens,
    usd: nanoUsd / NANO_PER_USD,
  });
  return { groups: sums.map(view), total: view(sumUsage(sums, [])[0] ?? NO_AMOUNTS) };
}
