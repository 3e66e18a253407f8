// A caller's metadata must come back as it was sent, but JSON.parse rounds every number to a double.
import { parseJsonOr } from '../json.ts';
import { keepsDigits, replaceNumbers } from '../json-numbers.ts';
import { exceededJsonLimit } from '../limits.ts';
import { invalid, refuse } from '../refusal.ts';
import { pathText } from '../validation/validate.ts';

/** A double keeps any 15 digits. So only text with a longer number, or one with an exponent, needs a closer look. */
const LONG_NUMBER = /[:,[]\s*-?(?:[\d.]{16}|[\d.]+[eE][-+]?\d+\s*[,\]}])/;

/** Some larger integers survive, but an id should not work or fail by chance. */
const survives = (number: string) => Number(number) <= Number.MAX_SAFE_INTEGER && keepsDigits(number);

/** Turns each number that would not survive into one that parses as infinite. */
const markInexact = (json: string) => replaceNumbers(json, (number) => (survives(number) ? number : '1e999'));

function pathToInfinite(value: unknown): PropertyKey[] | undefined {
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : [];
  if (typeof value !== 'object' || value === null) return undefined;
  for (const [key, inner] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    const path = pathToInfinite(inner);
    if (path) return [key, ...path];
  }
  return undefined;
}

type HasMetadata = { metadata?: unknown };

/** Names a number in a request's `metadata` that parsing would change. Text beyond the JSON limits is not parsed. */
export function inexactMetadataIn(json: string): string | undefined {
  if (!LONG_NUMBER.test(json) || exceededJsonLimit(json)) return undefined;
  const body = parseJsonOr(markInexact(json), undefined) as (HasMetadata & { spawn?: HasMetadata | null }) | null;
  // A schedule has it in its spawn.
  const path = pathToInfinite({ metadata: body?.metadata, spawn: { metadata: body?.spawn?.metadata } });
  // Marking could make invalid JSON valid.
  if (!path || parseJsonOr(json, undefined) === undefined) return undefined;
  return `${pathText(path)}: this number is too large or too precise to come back unchanged. Send it as a string.`;
}

export function refuseInexactMetadata(json: string): void {
  const problem = inexactMetadataIn(json);
  if (problem) refuse(invalid('invalid_request', problem));
}
