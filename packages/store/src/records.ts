// Reading records by their ids: from Redis, or else from the history database. One that is in both is as Redis has it.

import {
  allProjects,
  type Config,
  createdWorktree,
  EMPTY_LEDGER,
  type IdempotencyKey,
  isFinal,
  isRunId,
  isSettled,
  isTombstoneKey,
  type Ledger,
  type Mail,
  type Mailbox,
  type Outbound,
  ownAccount,
  type Project,
  parseRun,
  RUN_FIELDS,
  type Run,
  type RunInbox,
  type RunView,
  runView,
  type Session,
  SUMMARY_FIELDS,
  type ToolJob,
  usageOfLedger,
} from '@brood/shared';
import type { RunVersions } from './claim.ts';
import type { History } from './history.ts';
import { globalKeys, SESSION_FIELDS, treeKeys } from './keys.ts';
import { type Read, readJson, readJsonList } from './reader.ts';
import type { RecordCache } from './record-cache.ts';

const LEDGER_FIELDS = Object.keys(EMPTY_LEDGER) as (keyof Ledger)[];

export function parseSession([v, data, live]: (string | null)[]): Session | undefined {
  return v && data && live ? { ...JSON.parse(data), ...JSON.parse(live), version: Number(v) } : undefined;
}

/** An erased run is empty at once, and hidden when nothing is left to save or to deliver. */
const unlessDeleted = (run: Run): Run | undefined => (run.progress.deleted && isSettled(run) ? undefined : run);

export class Records {
  readonly #read: Read;
  readonly #history: History;
  readonly #cache: RecordCache;

  constructor(read: Read, history: History, cache: RecordCache) {
    this.#cache = cache;
    this.#read = read;
    this.#history = history;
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
    const run = parseRun(id, await this.#read('HMGET', treeKeys.run(id), ...RUN_FIELDS));
    return run ? unlessDeleted(run) : this.#movedRun(id, 'run');
  }

  async #movedRun(id: string, as: 'run' | 'summary'): Promise<Run | undefined> {
    const run = isRunId(id) ? await this.#history.read((reader) => reader[as](id)) : undefined;
    return run && { ...run, inHistory: true };
  }

  async withWholeTask(run: Run): Promise<Run> {
    if (!run.spec.taskIsCut) return run;
    const task =
      (await readJson<string>(this.#read, 'HGET', treeKeys.run(run.id), 'task')) ??
      (await this.#history.read((reader) => reader.wholeRun(run.id)))?.run.spec.task;
    return task ? { ...run, spec: { ...run.spec, task, taskIsCut: undefined } } : run;
  }

  /** A run for a list, which may lack its result. It cannot be saved. */
  async summary(id: string): Promise<Run | undefined> {
    const run = parseRun(id, await this.#read('HMGET', treeKeys.run(id), ...SUMMARY_FIELDS));
    return run ? unlessDeleted(run) : this.#movedRun(id, 'summary');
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
    const session = parseSession(await this.#read('HMGET', treeKeys.session(key), ...SESSION_FIELDS));
    if (session || isTombstoneKey(key)) return session;
    if (await this.#read<number>('HEXISTS', globalKeys.deleting, key)) return undefined;
    const moved = await this.#history.read((reader) => reader.session(key));
    return moved && { ...moved.session, inHistory: true };
  }

  async sessions(keys: readonly string[]): Promise<Session[]> {
    return (await Promise.all(keys.map((key) => this.session(key)))).filter((session) => session !== undefined);
  }

  inbox(mailbox: string): Promise<Mail[]> {
    return readJsonList(this.#read, 'LRANGE', treeKeys.inbox(mailbox), 0, -1);
  }

  /** Each inbox is read after its run, so a commit that is guarded by the run's version has seen all that the run took. */
  async openInboxes({ open }: Session): Promise<RunInbox[]> {
    return Promise.all((await this.runs(open)).map(async (run) => ({ run, inbox: await this.inbox(run.id) })));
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
    if (values.every((value) => value === null))
      return (await this.#history.read((reader) => reader.ledger(accountId))) ?? EMPTY_LEDGER;
    const ledger = { ...EMPTY_LEDGER };
    for (const [index, field] of LEDGER_FIELDS.entries()) ledger[field] = Number(values[index]);
    return ledger;
  }

  stashed<T>(runId: string, name: string): Promise<T | undefined> {
    return readJson(this.#read, 'HGET', treeKeys.stash(runId), name);
  }

  async answer<T>(once: IdempotencyKey): Promise<T | undefined> {
    if (!('key' in once)) return this.stashed(once.runId, once.name);
    const answer = await readJson<T>(this.#read, 'GET', globalKeys.answer(once.key));
    return answer !== undefined || once.staysInRedis ? answer : this.#history.answer(once.key);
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
}
