// Why runs wait for a model, as people are told.
import { PROVIDER_FAILURE_CAUSES, type Throttle } from './throttle.ts';

/** `busy`: other calls are ahead. `error`: the run's own request failed, and will be sent again. */
export const PROVIDER_WAIT_CAUSES = [...PROVIDER_FAILURE_CAUSES, 'busy', 'error'] as const;
export type ProviderWaitCause = (typeof PROVIDER_WAIT_CAUSES)[number];

export interface ProviderWaitReason {
  cause: ProviderWaitCause;
  reason: string;
}

export interface ProviderStatus extends ProviderWaitReason {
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
export const describeProviderWait = (cause: ProviderWaitCause, said?: string): ProviderWaitReason => ({
  cause,
  reason: said ? `${HEADLINES[cause]}: ${said}` : HEADLINES[cause],
});

export const waitReasonOf = (throttle: Throttle | undefined): ProviderWaitReason =>
  throttle && throttle.phase !== 'recovering'
    ? describeProviderWait(throttle.cause, throttle.reason)
    : describeProviderWait('busy');

/** It will not pass until someone replaces the key or pays. */
export const needsOperator = (cause: ProviderWaitCause | undefined): boolean => cause === 'key' || cause === 'quota';
