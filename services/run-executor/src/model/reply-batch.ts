import { coalesce } from '@brood/shared';

const release = coalesce<() => void>((waiting) => {
  for (const resume of waiting) resume();
});

/**
 * Waits for the other model replies of this turn of the event loop, so that they go through the same code side by side
 * while it is in the processor's caches. Without it, a burst of children takes 20% longer (docs/performance.md).
 */
export const joinReplyBatch = (): Promise<void> => new Promise(release);
