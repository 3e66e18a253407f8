// A person at a terminal should not be left waiting on a problem that only they can fix.
import type { RunView } from '@brood/client';
import { needsOperator } from '@brood/shared';

/** The provider has refused the very first call, for a rejected key or a spent quota. */
export class CannotStart extends Error {}

export function throwIfCannotStart({ wait, usage }: RunView): void {
  if (!needsOperator(wait?.cause) || usage.totalTokens > 0) return;
  const advice =
    wait?.cause === 'key' ? 'Set a valid key, and start Brood again' : 'See the plan and billing at the provider';
  throw new CannotStart(`${wait?.reason?.replace(/\.$/, '')}. ${advice}`);
}
