/** `forbidden`: policy or a cap says no. `error`: the request is wrong. Either way nothing was created. */
export interface Refusal {
  status: 'forbidden' | 'error';
  code: string;
  error: string;
  /** Arguments that would have been accepted. */
  correctedCall?: Record<string, unknown>;
}

export const forbidden = (code: string, error: string): Refusal => ({ status: 'forbidden', code, error });
export const invalid = (code: string, error: string): Refusal => ({ status: 'error', code, error });

/** Also the answer for what exists but may not be seen, so that its existence does not leak. */
export const notFound = (what: string): Refusal => invalid('not_found', `${what} was not found.`);

export const KEY_REUSED = invalid(
  'idempotency_conflict',
  'This idempotency key was already used for a different request.',
);

export function isRefusal(value: unknown): value is Refusal {
  const { status, code } = (value ?? {}) as Partial<Refusal>;
  return (status === 'forbidden' || status === 'error') && code !== undefined;
}

/** Carries a refusal out of nested code to whoever answers the request. */
export class Refused extends Error {
  readonly refusal: Refusal;

  constructor(refusal: Refusal) {
    super(refusal.error);
    this.refusal = refusal;
  }
}

export function refuse(refusal: Refusal): never {
  throw new Refused(refusal);
}
