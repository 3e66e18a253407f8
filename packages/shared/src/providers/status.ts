// Why runs wait for a model, as people are told.
import { PROVIDER_TROUBLES, type Throttle } from './throttle.ts';

/** `busy`: other calls are ahead. `error`: the run's own request failed, and will be sent again. */
export const PROVIDER_WAIT_CAUSES = [...PROVIDER_TROUBLES, 'busy', 'error'] as const;
export type ProviderWaitCause = (typeof PROVIDER_WAIT_CAUSES)[number];

export interface ProviderTrouble {
  cause: ProviderWaitCause;
  reason: string;
}

export interface ProviderStatus extends ProviderTrouble {
  /** `provider/id`. */
  model: string;
  since?: number;
  /** The rate that its calls are held to. */
  callsPerSecond?: number;
  waiting: number;
}

const HEADLINES: Record<ProviderWaitCause, string> = {
  outage: 'the provider is down',
  rate_limit: 'the provider limits the rate of calls',
  quota: 'the quota is spent',
  key: 'the provider rejects the key',
  busy: 'other calls are ahead',
  error: 'the call failed',
};

/** `said` is the provider's own message. */
export const describeTrouble = (cause: ProviderWaitCause, said?: string): ProviderTrouble => ({
  cause,
  reason: said ? `${HEADLINES[cause]}: ${said}` : HEADLINES[cause],
});

export const troubleOf = (throttle: Throttle | undefined): ProviderTrouble =>
  throttle && throttle.phase !== 'recovering'
    ? describeTrouble(throttle.cause, throttle.reason)
    : describeTrouble('busy');

/** It will not pass until someone replaces the key or pays. */
export const needsAPerson = (cause: ProviderWaitCause | undefined): boolean => cause === 'key' || cause === 'quota';
