export interface Usage {
  /** Everything the model read, cached or not. */
  inputTokens: number;
  /** Everything the model wrote, reasoning included. */
  outputTokens: number;
  /** The part of the input that the provider's cache served. */
  cachedInputTokens: number;
  totalTokens: number;
  /** Zero for a model with no known price. */
  usd: number;
}

/** Dollars are summed in billionths, so that sums are exact. */
export const NANO_PER_USD = 1e9;

/** The model of a run that had none to call, or whose model release 251118b did not record. */
export const UNKNOWN_MODEL = 'unknown';

export const NO_USAGE: Usage = { inputTokens: 0, outputTokens: 0, cachedInputTokens: 0, totalTokens: 0, usd: 0 };

export function addUsage(a: Usage, b: Usage): Usage {
  return {
    inputTokens: a.inputTokens + b.inputTokens,
    outputTokens: a.outputTokens + b.outputTokens,
    cachedInputTokens: a.cachedInputTokens + b.cachedInputTokens,
    totalTokens: a.totalTokens + b.totalTokens,
    usd: a.usd + b.usd,
  };
}

export const USAGE_DIMENSIONS = ['principal', 'agent', 'model', 'day'] as const;
export type UsageDimension = (typeof USAGE_DIMENSIONS)[number];

export const USAGE_AMOUNTS = ['runs', 'inputTokens', 'outputTokens', 'cachedInputTokens', 'nanoUsd'] as const;
export type UsageAmounts = Record<(typeof USAGE_AMOUNTS)[number], number>;

/** `day` is a date in UTC, such as 2027-01-31. */
export type UsageKey = Record<UsageDimension, string>;
export type UsageRow = UsageKey & UsageAmounts;
