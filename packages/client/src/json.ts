import { RefusedError } from './errors.ts';

/** In `metadata`, which must come back as it was sent, JSON would turn NaN into null and fail on a BigInt. */
function rejectUnserialisable(key: string, value: unknown): unknown {
  if (typeof value !== 'bigint' && (typeof value !== 'number' || Number.isFinite(value))) return value;
  const error = `metadata: JSON cannot hold the number ${value}${key && ` under "${key}"`}. Send it as a string.`;
  throw new RefusedError({ code: 'invalid_request', error });
}

export function requestJson(body: unknown): string {
  JSON.stringify((body as { metadata?: unknown } | undefined)?.metadata, rejectUnserialisable);
  return JSON.stringify(body);
}
