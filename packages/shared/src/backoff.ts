export interface Backoff {
  minDelayMs: number;
  maxDelayMs: number;
}

/** The delay after so many earlier failures in a row. It doubles, and up to half is taken off at random. */
export const backoffMs = (failures: number, { minDelayMs, maxDelayMs }: Backoff): number =>
  Math.min(minDelayMs * 2 ** failures, maxDelayMs) * (1 - Math.random() / 2);
