// The tables, which are the same in SQLite and PostgreSQL. A record is stored as JSON, and the other columns are
// copies of its fields to find it by.
import { randomUUID } from 'node:crypto';
import { type Kysely, sql } from 'kysely';
import type { TermIndex } from './term-index.ts';

/** Raise it when a table or an index is added, so that a database that exists gets it. */
const SCHEMA_VERSION = 3;

export interface Tables {
  /** One row. `id` tells one Brood's database from another's, and `epoch` fences writers. See also usage.ts. */
  meta: { id: string; version: number; epoch: number; usage_epoch: number };
  runs: {
    /** See run-keys.ts. */
    seq: number;
    id: string;
    created_at: number;
    ended_at: number;
    status: string;
    session_key: string;
    tree_id: string;
    principal: string;
    /** The rest are the fields of `stored-run.ts`. The long ones come last, so that SQLite need not read past them. */
    version: number;
    spec: string;
    state: string;
    progress: string;
    delivery: string;
    timeline: string;
    whole_spec: string | null;
    whole_progress: string | null;
    task: string | null;
  };
  /** A row for each session that controls a run. */
  controllers: { session_key: string; ended_at: number; run_id: string };
  sessions: {
    id: string;
    created_at: number;
    updated_at: number;
    kind: string;
    is_listed: number;
    has_worktree: number;
    agent_id: string;
    principal: string;
    group_name: string | null;
    key: string;
    /** A `MovedSession`. */
    data: string;
  };
  /** A row for each transcript that a fork shares. */
  shares: { session_id: string; transcript_id: string };
  /** The transcripts that are kept only for forks. */
  orphans: { transcript_id: string };
  ledgers: { id: string; data: string };
  /** A fork can outlive the session that wrote these, so they name their principal. */
  entries: { transcript_id: string; position: number; principal: string; chars: number; data: string };
  files: { transcript_id: string; name: string; principal: string; data: string };
  usage: Record<'principal' | 'day' | 'agent' | 'model', string> &
    Record<'runs' | 'input_tokens' | 'output_tokens' | 'cached_input_tokens' | 'nano_usd', number>;
  answers: { key: string; expires_at: number; data: string };
}

export type Db = Kysely<Tables>;

/** What differs between the two databases. */
export interface Engine {
  /** For queries that change nothing. */
  reader: Db;
  writer: Db;
  terms: TermIndex;
  /** Inserts rows with the statement that `around` makes of a list of values. Kysely would take far longer to build it. */
  insert(db: Db, around: (values: string) => string, rows: unknown[][]): Promise<void>;
  /** Reads the database as it stands at the first query, for as long as that takes. */
  snapshot(read: (db: Db) => Promise<void>): Promise<void>;
  /** Clears what deleted rows have left in its files, as far as it can. Resolves to a sentence on what may stay. */
  clearFreeSpace(signal: AbortSignal): Promise<string | undefined>;
  ddl: {
    /** Text that sorts by its bytes, as Redis's does. */
    text: string;
    /** A primary key that is a number. */
    numberKey: string;
    /** Ends a table that is stored in the order of its key. */
    clustered: string;
    /** Keeps other processes out for the rest of a transaction, if its start does not. */
    lock?: string;
  };
  close(): Promise<void>;
}

const statements = ({ text, numberKey, clustered }: Engine['ddl']): string[] => [
  `create table runs (
    seq ${numberKey}, id ${text} not null unique, created_at bigint not null, ended_at bigint not null,
    status ${text} not null, session_key ${text} not null, tree_id ${text} not null,
    principal ${text} not null,
    version bigint not null, spec text not null, state text not null, progress text not null, delivery text not null,
    timeline text not null, whole_spec text, whole_progress text, task text)`,
  'create index runs_by_time on runs (created_at, id)',
  'create index runs_by_end on runs (ended_at, status)',
  'create index runs_by_session on runs (session_key, created_at, id)',
  'create index runs_by_tree on runs (tree_id, created_at, id)',
  'create index runs_by_principal on runs (principal, created_at, id)',
  `create table controllers (
    session_key ${text} not null, ended_at bigint not null, run_id ${text} not null,
    primary key (session_key, ended_at, run_id)) ${clustered}`,
  `create table sessions (
    id ${text} primary key, created_at bigint not null, updated_at bigint not null, kind ${text} not null,
    is_listed integer not null, has_worktree integer not null, agent_id ${text} not null, principal ${text} not null,
    group_name ${text}, key text not null, data text not null)`,
  'create index sessions_by_time on sessions (created_at, id)',
  'create index sessions_by_agent on sessions (agent_id, created_at, id)',
  'create index sessions_by_principal on sessions (principal, created_at, id)',
  'create index sessions_listed on sessions (created_at, id) where is_listed = 1',
  'create index sessions_listed_by_principal on sessions (principal, created_at, id) where is_listed = 1',
  'create index sessions_listed_by_use on sessions (updated_at, id) where is_listed = 1',
  'create index sessions_listed_by_principal_and_use on sessions (principal, updated_at, id) where is_listed = 1',
  'create index sessions_with_worktree on sessions (created_at, id) where has_worktree = 1',
  'create index sessions_by_group on sessions (group_name, created_at, id) where group_name is not null',
  `create table shares (
    session_id ${text} not null, transcript_id ${text} not null, primary key (session_id, transcript_id)) ${clustered}`,
  'create index shares_by_transcript on shares (transcript_id)',
  `create table orphans (transcript_id ${text} primary key) ${clustered}`,
  `create table ledgers (id ${text} primary key, data text not null) ${clustered}`,
  `create table entries (
    transcript_id ${text} not null, position integer not null, principal ${text} not null, chars integer not null,
    data text not null, primary key (transcript_id, position))`,
  `create table files (
    transcript_id ${text} not null, name ${text} not null, principal ${text} not null, data text not null,
    primary key (transcript_id, name))`,
  'create index files_by_principal on files (principal)',
  `create table usage (
    principal ${text} not null, day ${text} not null, agent ${text} not null, model ${text} not null,
    runs bigint not null, input_tokens bigint not null, output_tokens bigint not null,
    cached_input_tokens bigint not null, nano_usd bigint not null,
    primary key (principal, day, agent, model)) ${clustered}`,
  `create table answers (key ${text} primary key, expires_at bigint not null, data text not null)`,
  'create index answers_by_expiry on answers (expires_at)',
];

const readMeta = (db: Db) => db.selectFrom('meta').selectAll().executeTakeFirst();

function createMissing({ writer, ddl, terms }: Engine): Promise<Tables['meta']> {
  return writer.transaction().execute(async (db) => {
    const run = (statement: string) => sql.raw(statement).execute(db);
    if (ddl.lock) await run(ddl.lock);
    await run(
      'create table if not exists meta (id text not null, version integer not null, epoch bigint not null, usage_epoch bigint not null)',
    );
    const existing = await readMeta(db);
    if (existing && existing.version >= SCHEMA_VERSION) return existing;
    for (const statement of statements(ddl)) await run(statement.replace(/^create \w+/, '$& if not exists'));
    if (existing) {
      await db.updateTable('meta').set({ version: SCHEMA_VERSION }).execute();
      return existing;
    }
    for (const statement of terms.tables) await run(statement);
    const meta = { id: randomUUID(), version: SCHEMA_VERSION, epoch: 0, usage_epoch: 0 };
    await db.insertInto('meta').values(meta).execute();
    return meta;
  });
}

/** Creates the tables and indexes that are missing, and returns the database's id. Any number of processes may do so at once. */
export async function prepareSchema(engine: Engine): Promise<string> {
  // Reading comes first, since it waits for no writer and works on a full disk.
  const found = await readMeta(engine.reader).catch(() => undefined);
  const { id, version } = found && found.version >= SCHEMA_VERSION ? found : await createMissing(engine);
  if (version > SCHEMA_VERSION)
    throw new Error(`its schema is version ${version}, and this Brood reads up to ${SCHEMA_VERSION}. Upgrade Brood`);
  return id;
}
