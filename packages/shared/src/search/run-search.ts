// Which runs a search finds: as a test of one run, and as the terms that the history database indexes.
import { runResult } from '../api/views.ts';
import type { RunFilter } from '../records/history.ts';
import { type Delivery, isDeliveryStuck, outsideRequesterOf, type Run, shownStatus, treeIdOf } from '../records/run.ts';
import { fold, hasWords, parseWordQuery, wordsOf } from './words.ts';

/** Each value below a key repeats it in the index. */
export const MAX_METADATA_PATH_CHARS = 256;

export interface RunSearch extends RunFilter {
  model?: string;
  deliveryStatus?: Delivery['status'] | 'stuck';
  idempotencyKey?: string;
  /** It was created at `since` or later, and before `until`. */
  since?: number;
  until?: number;
  /** Words that must all be in its label, task or result. */
  q?: string;
  /** Pairs of a dotted path and a value as text. */
  metadata?: [string, string][];
}

const FIELDS = {
  principalId: (run) => run.spec.authority.principal.id,
  status: shownStatus,
  sessionKey: (run) => run.spec.sessionKey,
  treeId: treeIdOf,
  agentId: (run) => run.spec.agentId,
  model: (run) => run.progress.model,
  deliveryStatus: (run) => run.delivery.status,
  idempotencyKey: (run) => outsideRequesterOf(run)?.idempotencyKey,
} satisfies Partial<Record<keyof RunSearch, (run: Run) => string | undefined>>;
const FIELD_NAMES = Object.keys(FIELDS) as (keyof typeof FIELDS)[];

/** The plain values in some JSON, as text, each with its dotted path. An array's items have the array's path. */
function* valuesIn(json: unknown, path?: string): Generator<[string, string]> {
  if (Array.isArray(json)) for (const item of json) yield* valuesIn(item, path);
  else if (typeof json === 'object' && json !== null)
    for (const [key, inner] of Object.entries(json))
      yield* valuesIn(inner, path === undefined ? key : `${path}.${key}`);
  else if (json !== undefined) yield [path ?? '', String(json)];
}

function textsOf(run: Run): string[] {
  const { result, partialResult, structured } = runResult(run);
  const values = Array.from(valuesIn(structured), ([, value]) => value);
  return [run.spec.label ?? '', run.spec.task, [result ?? partialResult ?? '', ...values].join('\n')];
}

/** No word begins with a bracket. */
const fieldTerm = (...parts: string[]): string => JSON.stringify(parts);
const metadataTerms = (values: Iterable<[string, string]>): string[] =>
  [...values].filter(([path]) => path.length <= MAX_METADATA_PATH_CHARS).map((pair) => fieldTerm('metadata', ...pair));
const metadataTermsOf = (run: Run): string[] => metadataTerms(valuesIn(outsideRequesterOf(run)?.metadata));

const fieldTerms = (fieldOf: (name: keyof typeof FIELDS) => string | undefined): string[] =>
  FIELD_NAMES.flatMap((name) => {
    const value = fieldOf(name);
    return value === undefined ? [] : fieldTerm(name, value);
  });

/** All that a whole run can be found by, but its time. */
export function termsOfRun(run: Run): Set<string> {
  const terms = new Set([...fieldTerms((name) => FIELDS[name](run)), ...metadataTermsOf(run)]);
  for (const text of textsOf(run)) for (const word of wordsOf(fold(text))) terms.add(word);
  return terms;
}

/** The terms that a run must have. No run has the empty one. */
export function termsOfSearch(search: RunSearch): string[] {
  const words = search.q === undefined ? undefined : parseWordQuery(search.q).words;
  return [
    ...fieldTerms((name) => search[name]),
    ...metadataTerms(search.metadata ?? []),
    ...(words?.length === 0 ? [''] : (words ?? [])),
  ];
}

export interface RunMatcher {
  /** A summary of the run is enough for this. */
  hasFields(run: Run): boolean;
  /** This needs all of the run. It is absent if the search asks for no words or metadata. */
  hasContent?(run: Run): boolean;
  /** A run that has the search's terms has its content too. */
  termsDecide: boolean;
}

export function runMatcher(search: RunSearch): RunMatcher {
  const { q, since = 0, until = Number.POSITIVE_INFINITY } = search;
  const query = q === undefined ? undefined : parseWordQuery(q);
  const metadata = metadataTerms(search.metadata ?? []);
  const hasField = (run: Run, name: keyof typeof FIELDS) =>
    name === 'deliveryStatus' && search[name] === 'stuck' ? isDeliveryStuck(run) : search[name] === FIELDS[name](run);
  function hasContent(run: Run): boolean {
    const own = new Set(metadata.length > 0 ? metadataTermsOf(run) : []);
    return metadata.every((term) => own.has(term)) && (!query || hasWords(textsOf(run), query));
  }
  return {
    hasFields: (run) =>
      run.spec.createdAt >= since &&
      run.spec.createdAt < until &&
      FIELD_NAMES.every((name) => search[name] === undefined || hasField(run, name)),
    hasContent: query || metadata.length > 0 ? hasContent : undefined,
    termsDecide: !query?.phrases.length,
  };
}
