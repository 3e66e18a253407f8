/** Dollars are counted in billionths, so that sums are exact. */
export interface Ledger {
  /** Records that still name the account. */
  runs: number;
  spawns: number;
  inputTokens: number;
  outputTokens: number;
  cachedInputTokens: number;
  nanoUsd: number;
  /** Reserved for calls whose real use never became known. */
  lostTokens: number;
  lostNanoUsd: number;
  /** Spent, lost and now reserved, together. */
  heldTokens: number;
  heldNanoUsd: number;
}

/** The ledger of a principal's day or month. */
export interface PeriodLedger extends Ledger {
  warnings: number;
  /** What a new run's first call needs, going by the last call that did not fit. */
  leastTokens: number;
  leastNanoUsd: number;
}
