// The query strings of `GET /v1/runs` and `GET /v1/usage`.
import { z } from 'zod';
import { RUN_STATUSES } from '../api/views.ts';
import { USAGE_DIMENSIONS } from '../records/usage.ts';
import { invalid, refuse } from '../refusal.ts';
import { MAX_METADATA_PATH_CHARS } from './run-search.ts';

/** Each word and each value is one more list that the index must intersect. */
export const MAX_QUERY_CHARS = 256;
const MAX_METADATA_FILTERS = 16;

export const DELIVERY_STATUSES = ['not_required', 'pending', 'delivered', 'failed'] as const;

const TIME = 'a date such as 2027-01-31, a time with its zone such as 2027-01-31T09:00:00Z, or milliseconds since 1970';
const isoTime = z.union([
  z.iso.date(),
  z.iso.datetime({ offset: true }),
  z.iso.datetime({ offset: true, precision: -1 }),
]);

/** A plus that was not percent-encoded arrives as a space. */
function timeOf(text: string): number {
  const iso = isoTime.safeParse(text.replace(/ (?=\d\d:\d\d$)/, '+')).data;
  return iso ? Math.max(Date.parse(iso), 0) : /^\d{1,13}$/.test(text) ? Number(text) : Number.NaN;
}

/** The last moment that the indexes can name. */
export const LATEST_TIME = Date.UTC(2180, 0);

const time = (meaning: string) =>
  z
    .string()
    .describe(`${meaning}: ${TIME}`)
    .refine((text) => !Number.isNaN(timeOf(text)), `must be ${TIME}`)
    .transform((text) => Math.min(timeOf(text), LATEST_TIME))
    .optional();

const name = z.string().optional();

export const runFiltersSchema = z.strictObject({
  q: z
    .string()
    .max(MAX_QUERY_CHARS)
    .describe('Words that must all be in the label, task or result')
    .transform((text) => text.trim() || undefined)
    .optional(),
  status: z.enum(RUN_STATUSES).optional(),
  deliveryStatus: z
    .enum([...DELIVERY_STATUSES, 'stuck'])
    .describe('`stuck`: pending, after a failed attempt')
    .optional(),
  principal: name,
  agentId: name,
  model: name,
  sessionKey: name,
  treeId: name,
  idempotencyKey: name,
  since: time('Created at or after'),
  until: time('Created before'),
});

const METADATA = 'metadata.';

/** Takes the `metadata.KEY` parameters out of a query. */
export function splitMetadata(query: Record<string, unknown>): { metadata: [string, string][]; rest: object } {
  const { named = [], rest = [] } = Object.groupBy(Object.entries(query), ([key]) =>
    key.startsWith(METADATA) ? 'named' : 'rest',
  );
  const metadata = named.flatMap(([key, values]) =>
    [values].flat().map((value): [string, string] => [key.slice(METADATA.length), String(value)]),
  );
  if (metadata.length > MAX_METADATA_FILTERS)
    refuse(invalid('invalid_request', `metadata: at most ${MAX_METADATA_FILTERS} values can be asked for.`));
  if (metadata.some(([path]) => path.length > MAX_METADATA_PATH_CHARS))
    refuse(invalid('invalid_request', `metadata: a key must be at most ${MAX_METADATA_PATH_CHARS} characters.`));
  return { metadata, rest: Object.fromEntries(rest) };
}

export const usageQuerySchema = z.strictObject({
  groupBy: z
    .union([z.string(), z.array(z.string())])
    .describe(`Any of ${USAGE_DIMENSIONS.join(', ')}, with commas between`)
    .transform((lists) => [
      ...new Set(
        [lists]
          .flat()
          .join()
          .split(/[\s,]+/)
          .filter(Boolean),
      ),
    ])
    .pipe(z.array(z.enum(USAGE_DIMENSIONS)))
    .optional(),
  principal: name,
  agentId: name,
  model: name,
  since: time('From the day, in UTC, of this time'),
  until: time('Up to the day, in UTC, of the moment before this time'),
});
