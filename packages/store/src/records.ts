// Reading records by their ids.

import {
  type Attachment,
  allProjects,
  type Config,
  createdWorktree,
  EMPTY_LEDGER,
  type IdempotencyKey,
  isFinal,
  type Ledger,
  type Mail,
  type Mailbox,
  type Outbound,
  ownAccount,
  type Project,
  parseRun,
  RUN_FIELDS,
  type Run,
  type RunView,
  runView,
  type Session,
  SUMMARY_FIELDS,
  type ToolJob,
  tombstoneKey,
  usageOfLedger,
} from '@brood/shared';
import type { Archive } from './archive.ts';
import type { RunVersions } from './claim.ts';
import { deletesField, globalKeys, treeKeys } from './keys.ts';
import { type Read, readJson, readJsonList } from './reader.ts';
import type { RecordCache } from './record-cache.ts';

const LEDGER_FIELDS = Object.keys(EMPTY_LEDGER) as (keyof Ledger)[];

type StoredSession = [version: string | null, data: string, live: string];

export class Records {
  readonly #read: Read;
  readonly #archive: Archive;
  readonly #cache: RecordCache;

  constructor(read: Read, archive: Archive, cache: RecordCache) {
    this.#cache = cache;
    this.#read = read;
    this.#archive = archive;
  }

  /** A run, its session, and what its mailbox holds and awaits. It costs no round trip if both are cached at these `versions`. */
  async runWithSession(id: string, versions?: RunVersions) {
    if (versions) {
      const [run, session] = [this.#cache.runs.peek(id), this.#cache.sessions.peek(versions.sessionKey)];
      if (run?.version === versions.run && session && String(session.version) === versions.session)
        return { ...versions, run, session };
    }
    const reading = this.run(id);
    const [run, session, mailWeight, pendingResults] = await Promise.all([
      reading,
      versions ? this.session(versions.sessionKey) : reading.then((run) => run && this.session(run.spec.sessionKey)),
      this.mailWeight(id),
      this.pendingResults(id),
    ]);
    return { run, session, mailWeight, pendingResults };
  }

  async run(id: string): Promise<Run | undefined> {
    return parseRun(id, await this.#read('HMGET', treeKeys.run(id), ...RUN_FIELDS));
  }

  async withWholeTask(run: Run): Promise<Run> {
    const task = run.spec.taskIsCut && (await readJson<string>(this.#read, 'HGET', treeKeys.run(run.id), 'task'));
    return task ? { ...run, spec: { ...run.spec, task, taskIsCut: undefined } } : run;
  }

  /** A run for a list, which may lack its result. It cannot be saved. */
  async summary(id: string): Promise<Run | undefined> {
    return parseRun(id, await this.#read('HMGET', treeKeys.run(id), ...SUMMARY_FIELDS));
  }

  async summaries(ids: readonly string[]): Promise<Run[]> {
    return (await Promise.all(ids.map((id) => this.summary(id)))).filter((run) => run !== undefined);
  }

  /** Those of these runs that exist, in order. */
  async runs(ids: readonly string[]): Promise<Run[]> {
    return (await Promise.all(ids.map((id) => this.run(id)))).filter((run) => run !== undefined);
  }

  async runsById(ids: readonly string[]): Promise<Map<string, Run>> {
    return new Map((await this.runs(ids)).map((run) => [run.id, run]));
  }

  /** Like `runsById`, but a final run is taken as this process last wrote it. Its result cannot have changed since. */
  async results(ids: readonly string[]): Promise<Map<string, Run>> {
    const cached = ids.map((id) => this.#cache.runs.peek(id));
    if (!cached.every((run): run is Run => run !== undefined && isFinal(run))) return this.runsById(ids);
    return new Map(cached.map((run) => [run.id, run]));
  }

  /** A run as the outside sees it, with what its tree has used if it is at the top of one, and its worktree so far. */
  async view(run: Run): Promise<RunView> {
    const view = runView(run);
    const account = ownAccount(run);
    const [ledger, session] = await Promise.all([
      account && this.ledger(account.id),
      run.spec.origin === 'spawn' && !view.worktree ? this.session(run.spec.sessionKey) : undefined,
    ]);
    const checkout = createdWorktree(session)?.checkout;
    const worktree =
      view.worktree ?? (checkout && { path: checkout.path, branch: checkout.branch, base: checkout.base });
    return { ...view, worktree, treeUsage: ledger && usageOfLedger(ledger) };
  }

  async session(key: string): Promise<Session | undefined> {
    const [v, data, live] = await this.#read<StoredSession>('HMGET', treeKeys.session(key), 'v', 'data', 'live');
    if (v !== null) return { ...JSON.parse(data), ...JSON.parse(live), version: Number(v) };
    const [deletes, isDeleted] = await Promise.all([
      this.#read<string | null>('HGET', globalKeys.deletes, deletesField(key)),
      this.#read<number>('EXISTS', treeKeys.session(tombstoneKey(key))),
    ]);
    const archived = isDeleted ? undefined : await this.#archive.session(key);
    return archived && { ...archived, deletesSeen: Number(deletes) };
  }

  async sessions(keys: readonly string[]): Promise<Session[]> {
    return (await Promise.all(keys.map((key) => this.session(key)))).filter((session) => session !== undefined);
  }

  inbox(mailbox: string): Promise<Mail[]> {
    return readJsonList(this.#read, 'LRANGE', treeKeys.inbox(mailbox), 0, -1);
  }

  pendingResults(runId: string): Promise<number> {
    return this.#read('SCARD', treeKeys.pending(runId));
  }

  async mailbox(runId: string): Promise<Mailbox> {
    const [inbox, pending] = await Promise.all([this.inbox(runId), this.pendingResults(runId)]);
    return { inbox, pending };
  }

  async mailWeight(mailbox: string): Promise<number> {
    return Number(await this.#read('HGET', treeKeys.inboxWeight(mailbox), 'weight'));
  }

  async count(sessionKey: string, counter: string): Promise<number> {
    return Number(await this.#read('HGET', treeKeys.counters(sessionKey), counter));
  }

  async ledger(accountId: string): Promise<Ledger> {
    const values = await this.#read<(string | null)[]>('HMGET', treeKeys.account(accountId), ...LEDGER_FIELDS);
    const ledger = { ...EMPTY_LEDGER };
    for (const [index, field] of LEDGER_FIELDS.entries()) ledger[field] = Number(values[index]);
    return ledger;
  }

  stashed<T>(runId: string, name: string): Promise<T | undefined> {
    return readJson(this.#read, 'HGET', treeKeys.stash(runId), name);
  }

  answer<T>(once: IdempotencyKey): Promise<T | undefined> {
    return 'key' in once
      ? readJson(this.#read, 'GET', globalKeys.answer(once.key))
      : this.stashed(once.runId, once.name);
  }

  outbound(id: string): Promise<Outbound | undefined> {
    return readJson(this.#read, 'GET', globalKeys.outbound(id));
  }

  toolJob(id: string): Promise<ToolJob | undefined> {
    return readJson(this.#read, 'GET', treeKeys.toolJob(id));
  }

  /** Those of the configuration, and those that were registered through the API. */
  async projects(config: Config): Promise<Project[]> {
    return allProjects(config.projects, await readJsonList(this.#read, 'HVALS', globalKeys.projects));
  }

  attachments(id: string): Promise<Attachment[] | undefined> {
    return readJson(this.#read, 'GET', treeKeys.attachments(id));
  }
}
