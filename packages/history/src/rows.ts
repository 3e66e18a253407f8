// Records as rows.
import { createHash } from 'node:crypto';
import {
  changedRunFields,
  controllersOf,
  type Ended,
  type MovedRun,
  type MovedSession,
  parseRun,
  type Run,
  treeIdOf,
} from '@brood/shared';
import type { Insertable } from 'kysely';
import type { Tables } from './schema.ts';

/** PostgreSQL refuses an index entry of more than about 2,700 bytes. */
const MAX_KEY_CHARS = 400;

/** Any text as a value that both databases can index. One that is long, or that they would change, ends in its hash. */
export function indexable(text: string): string {
  if (text.length <= MAX_KEY_CHARS && !text.includes('\0') && text.isWellFormed()) return text;
  const start = text.slice(0, MAX_KEY_CHARS).replaceAll('\0', ' ').toWellFormed();
  return `${start.padEnd(MAX_KEY_CHARS)}${createHash('sha256').update(JSON.stringify(text)).digest('hex')}`;
}

const orNull = (text: string | undefined): string | null => (text === undefined ? null : indexable(text));

function storedFields({ run, fields }: MovedRun): Record<string, string | undefined> {
  if (fields) {
    const [, spec, state, progress, delivery] = fields;
    return { spec, state, progress, delivery };
  }
  const byName: Record<string, string | undefined> = {};
  const words = changedRunFields(undefined, run);
  for (let at = 0; at < words.length; at += 2) byName[words[at] as string] = words[at + 1];
  return byName;
}

export function runRow(moved: MovedRun, seq: number): Insertable<Tables['runs']> {
  const { run, timeline } = moved;
  const { id, spec, state } = run;
  const fields = storedFields(moved);
  return {
    seq,
    id,
    created_at: spec.createdAt,
    ended_at: (state as Ended).endedAt,
    status: state.status,
    session_key: indexable(spec.sessionKey),
    tree_id: treeIdOf(run),
    principal: indexable(spec.authority.principal.id),
    version: run.version,
    spec: fields.spec as string,
    state: fields.state as string,
    progress: fields.progress as string,
    delivery: fields.delivery as string,
    timeline: JSON.stringify(timeline),
    whole_spec: fields.wholeSpec ?? null,
    whole_progress: fields.wholeProgress ?? null,
    task: fields.task ?? null,
  };
}

export const SUMMARY_COLUMNS = ['id', 'version', 'spec', 'state', 'progress', 'delivery'] as const;
export const RUN_COLUMNS = [...SUMMARY_COLUMNS, 'whole_spec', 'whole_progress'] as const;

type RunRow = Pick<Tables['runs'], (typeof SUMMARY_COLUMNS)[number]> &
  Partial<Pick<Tables['runs'], (typeof RUN_COLUMNS)[number]>>;

export function runOf(row: RunRow): Run {
  const { id, version, spec, state, progress, delivery, whole_spec = null, whole_progress = null } = row;
  return parseRun(id, [String(version), spec, state, progress, delivery, whole_spec, whole_progress]) as Run;
}

export function wholeRunOf(row: RunRow & Pick<Tables['runs'], 'task'>): Run {
  const run = runOf(row);
  return row.task === null ? run : { ...run, spec: { ...run.spec, task: JSON.parse(row.task), taskIsCut: undefined } };
}

export const controllerRows = (run: Run): Tables['controllers'][] =>
  controllersOf(run).map((key) => ({
    session_key: indexable(key),
    ended_at: (run.state as Ended).endedAt,
    run_id: run.id,
  }));

export function sessionRow(moved: MovedSession): Tables['sessions'] {
  const { key, createdAt, updatedAt, kind, worktree, agentId, principalId, group } = moved.session;
  return {
    id: indexable(key),
    created_at: createdAt,
    updated_at: updatedAt,
    kind,
    is_listed: Number(kind !== 'hidden'),
    has_worktree: Number(worktree !== undefined),
    agent_id: indexable(agentId),
    principal: indexable(principalId),
    group_name: orNull(group),
    key,
    data: JSON.stringify(moved),
  };
}
