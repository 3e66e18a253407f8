import { abridge, type Provider, withoutSecrets } from '@brood/shared';

/**
 * - `rate-limit`, `quota`, `key`: the provider limits calls, wants payment, or rejects the credentials.
 * - `unavailable`: it is down or overloaded.
 * - `transient`: a server error or a broken reply, for which either the provider or the request may be to blame.
 * - `permanent`, `context-overflow`: the request is wrong, or too long.
 */
type ModelErrorKind = 'rate-limit' | 'quota' | 'key' | 'unavailable' | 'transient' | 'permanent' | 'context-overflow';

/** What went wrong, before secrets are removed from the message. */
export interface Failure {
  message: string;
  kind: ModelErrorKind;
  mayHaveBilled: boolean;
  status?: number;
  retryAfterMs?: number;
}

/** Enough for any provider's explanation; a proxy's whole error page does not belong in a run record. */
const MAX_MESSAGE_CHARS = 1000;
/** Shorter values are flags and placeholders ("1", "none"), and hiding them would garble the message. */
const MIN_SECRET_CHARS = 5;

/** One failed model call. It keeps no `cause`: the SDK's errors hold the whole request. */
export class ModelError extends Error {
  override readonly name = 'ModelError';
  readonly kind: ModelErrorKind;
  /** False when the provider refused before generating, or was never reached. */
  readonly mayHaveBilled: boolean;
  readonly status?: number;
  readonly retryAfterMs?: number;

  /** Given the provider, its API key and header values are kept out of the message. */
  constructor(failure: Failure, provider?: Provider) {
    const message = provider ? redact(failure.message, provider) : failure.message;
    super(abridge(message, MAX_MESSAGE_CHARS));
    this.kind = failure.kind;
    this.mayHaveBilled = failure.mayHaveBilled;
    this.status = failure.status;
    this.retryAfterMs = failure.retryAfterMs;
  }

  get blamesRequest(): boolean {
    return this.kind === 'permanent' || this.kind === 'context-overflow';
  }
}

function redact(text: string, { apiKey = '', headers = {} }: Provider): string {
  const secrets = [apiKey, ...Object.values(headers)].map((value) => value.trim().replace(/^(Bearer|Basic) +/i, ''));
  return withoutSecrets(text, secrets, MIN_SECRET_CHARS);
}
