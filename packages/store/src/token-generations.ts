// A principal's first token is of generation 0, and each rotation makes the next. Only hashes of them are stored.
import { forbidden, type Refusal } from '@brood/shared';
import type { StoredPrincipal } from './principal-record.ts';

export interface Rotation {
  /** How long the earlier tokens go on working, at most. */
  overlapSeconds: number;
  /** `null`: never. Absent: the new token lasts as long as the one before it was meant to. */
  expiresAt?: number | null;
}

/** When a token stops working, if it ever does. */
export function expiryOf(record: StoredPrincipal, generation: number): number | undefined {
  if (generation === (record.generation ?? 0)) return record.expiresAt;
  const endsAt = record.retiring?.find((token) => token.generation === generation)?.expiresAt ?? 0;
  return Math.min(endsAt, record.expiresAt ?? endsAt);
}

export function whyRefused(record: StoredPrincipal | undefined, generation: number, now: number): Refusal | undefined {
  if (!record || record.revokedAt !== undefined) return forbidden('unauthorized', 'This token has been revoked.');
  const expiresAt = expiryOf(record, generation);
  if (expiresAt === undefined || expiresAt > now) return undefined;
  return forbidden(
    'unauthorized',
    generation === (record.generation ?? 0)
      ? `This token expired at ${new Date(expiresAt).toISOString()}. An admin can rotate it.`
      : 'This token has been replaced by a newer one.',
  );
}

export function rotated(
  record: StoredPrincipal,
  { overlapSeconds, expiresAt }: Rotation,
  now: number,
): StoredPrincipal {
  const { generation = 0, retiring = [], rotatedAt = record.createdAt } = record;
  const overlapEndsAt = now + overlapSeconds * 1000;
  const earlier = [...retiring.map((token) => token.generation), generation].map((generation) => ({
    generation,
    expiresAt: Math.min(expiryOf(record, generation) ?? overlapEndsAt, overlapEndsAt),
  }));
  const renewed = record.expiresAt && now + record.expiresAt - rotatedAt;
  return {
    ...record,
    generation: generation + 1,
    retiring: earlier.filter((token) => token.expiresAt > now),
    rotatedAt: now,
    expiresAt: expiresAt === undefined ? renewed : (expiresAt ?? undefined),
  };
}
