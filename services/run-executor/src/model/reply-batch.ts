import { coalesce } from '@brood/shared';

const release = coalesce<() => void>((waiting) => {
  for (const resume of waiting) resume();
});

/**
 * Waits for the other model replies of this turn of the event loop, so that they go through the same code side by side
 * while it is in the processor's caches. Without it, a child takes 10% more CPU under load (docs/performance.md).
 */
export const joinReplyBatch = (): Promise<void> => new Promise(release);
