import { RefusedError } from './errors.ts';

/** In `metadata`, which must come back as it was sent, JSON would turn NaN into null and fail on a BigInt. */
function rejectUnserialisable(key: string, value: unknown): unknown {
  if (typeof value !== 'bigint' && (typeof value !== 'number' || Number.isFinite(value))) return value;
  const error = `metadata: JSON cannot hold the number ${value}${key && ` under "${key}"`}. Send it as a string.`;
  throw new RefusedError({ code: 'invalid_request', error });
}

export function requestJson(body: unknown): string {
  const { metadata, spawn, startAt } = (body ?? {}) as {
    metadata?: unknown;
    spawn?: { metadata?: unknown };
    startAt?: unknown;
  };
  JSON.stringify(metadata ?? spawn?.metadata, rejectUnserialisable);
  // JSON would turn it into null, and the run would start at once.
  if (typeof startAt !== 'string' && !Number.isFinite(Number(startAt ?? 0)))
    throw new RefusedError({ code: 'invalid_request', error: 'startAt: is not a valid time.' });
  return JSON.stringify(body);
}
