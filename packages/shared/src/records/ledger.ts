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
