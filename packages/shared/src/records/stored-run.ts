// A run as named JSON fields. Long values are stored apart, so that reading many runs costs little for each.
import { cut } from '../text.ts';
import type { Run } from './run.ts';
import type { Progress } from './run-progress.ts';
import type { Requester, RunSpec } from './run-spec.ts';

/** Anything shorter costs less to read every time than a second field does. */
const LONG_CHARS = 4000;
/** More than any list or notice quotes. */
const TASK_START_CHARS = 500;
/** Keeps a list of a thousand runs to a few megabytes. */
const LISTED_METADATA_BYTES = 2048;

/** A requester as a summary has it. */
export function listedRequester<Kind extends Requester>(requester: Kind): Kind {
  if (requester.kind !== 'outside' || requester.metadata === undefined) return requester;
  const isShort = new TextEncoder().encode(JSON.stringify(requester.metadata)).length <= LISTED_METADATA_BYTES;
  return isShort ? requester : { ...requester, metadata: undefined, metadataOmitted: true };
}

/** Enough for a list. Where a run has long values, these lack its result, output schema and long metadata. */
export const SUMMARY_FIELDS = ['v', 'spec', 'state', 'progress', 'delivery'] as const;
/** All of a run but a long task, which is in the field `task`. */
export const RUN_FIELDS = [...SUMMARY_FIELDS, 'wholeSpec', 'wholeProgress'] as const;

/** Starts the JSON of a part that has left something out. */
const ABRIDGED = '{"abridged":true';

function specFields(spec: RunSpec): string[] {
  if (spec.task.length > LONG_CHARS) {
    const rest = specFields({ ...spec, task: cut(spec.task, TASK_START_CHARS), taskIsCut: true });
    return ['task', JSON.stringify(spec.task), ...rest];
  }
  const json = JSON.stringify(spec);
  if (json.length - spec.task.length <= LONG_CHARS) return ['spec', json];
  const requester = listedRequester(spec.requester);
  return ['wholeSpec', json, 'spec', JSON.stringify({ abridged: true, ...spec, requester, outputSchema: undefined })];
}

function progressFields(progress: Progress): string[] {
  const json = JSON.stringify(progress);
  if (json.length <= LONG_CHARS) return ['progress', json];
  const { answer: _answer, draft: _draft, structured: _structured, yieldNote: _note, ...rest } = progress;
  return ['wholeProgress', json, 'progress', JSON.stringify({ abridged: true, ...rest, approvals: undefined })];
}

/** It was read from `SUMMARY_FIELDS` alone, and lacks something. */
export const isAbridged = ({ spec, progress }: Run): boolean => 'abridged' in spec || 'abridged' in progress;

/** The names and values of the fields that have changed. */
export function changedRunFields(before: Run | undefined, after: Run): string[] {
  if (isAbridged(after)) throw new Error(`run ${after.id} was read as a summary, and cannot be saved`);
  const fields = ['v', String(after.version)];
  if (after.spec !== before?.spec) fields.push(...specFields(after.spec));
  if (after.progress !== before?.progress) fields.push(...progressFields(after.progress));
  if (after.state !== before?.state) fields.push('state', JSON.stringify(after.state));
  if (after.delivery !== before?.delivery) fields.push('delivery', JSON.stringify(after.delivery));
  return fields;
}

/** Takes the values of `RUN_FIELDS` or of `SUMMARY_FIELDS`. */
export function parseRun(id: string, values: (string | null)[]): Run | undefined {
  const [v, spec, state, progress, delivery, wholeSpec, wholeProgress] = values;
  if (!v || !spec || !state || !progress || !delivery) return undefined;
  // A whole part that is left from when the part was long is out of date.
  const parse = (json: string, whole?: string | null) => JSON.parse(whole && json.startsWith(ABRIDGED) ? whole : json);
  return {
    id,
    version: Number(v),
    spec: parse(spec, wholeSpec),
    state: parse(state),
    progress: parse(progress, wholeProgress),
    delivery: parse(delivery),
  };
}
