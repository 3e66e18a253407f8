import { coalesce } from '@brood/shared';

const release = coalesce<() => void>((waiting) => {
  for (const resume of waiting) resume();
});

/**
 * Waits for the other replies of this turn of the event loop. They then go through the same code side by side, which
 * stays in the processor's caches, instead of each through all of it.
 */
export const together = (): Promise<void> => new Promise(release);
