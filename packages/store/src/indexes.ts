// Finding records, through the indexes of those in Redis and then in the history database. Runs come as summaries.
import {
  BLOCK_LIMITS,
  type Children,
  DEFAULT_AGENT_ID,
  hasScope,
  ifHistoryUnavailable,
  isAbridged,
  mayRead,
  type Phase,
  type Principal,
  RECENT_MS,
  type Run,
  type RunSearch,
  type RunStatus,
  runMatcher,
  Semaphore,
  type Session,
  type SessionFilter,
  termsOfSearch,
} from '@brood/shared';
import type { History } from './history.ts';
import { globalKeys, indexEntry, treeKeys } from './keys.ts';
import { countList, type ListSource, type Page, type PageQuery, readPage } from './paging.ts';
import type { Read } from './reader.ts';
import type { Records } from './records.ts';
import { readPhases } from './run-timeline.ts';

/** The most ended runs below one session that are read from the database. */
const MAX_MOVED_BELOW = 10_000;

/** That searches read whole. Each may be many megabytes. */
const LONG_RUNS_AT_ONCE = 8;

export type RunsQuery = RunSearch & Partial<PageQuery<Run>> & { limit: number };
export type SessionsQuery = Omit<SessionFilter, 'principalId'> & PageQuery<Session>;

const isUnfinishedStatus = (status?: RunStatus) => status === 'queued' || status === 'running' || status === 'waiting';

const ownerFilter = (principal: Principal) => (hasScope(principal, 'operator.read') ? undefined : principal.id);

export type ChildIds = Record<keyof Children, { ids: string[]; total: number }>;

const inSpawnOrder = (a: Run, b: Run): number => a.spec.createdAt - b.spec.createdAt || a.spec.order - b.spec.order;

const indexOfAgent = (id = DEFAULT_AGENT_ID): string => (id === DEFAULT_AGENT_ID ? 'all' : `by:${id}`);

export class Indexes {
  readonly #read: Read;
  readonly #records: Records;
  readonly #history: History;
  readonly #longRuns = new Semaphore(LONG_RUNS_AT_ONCE);

  constructor(read: Read, records: Records, history: History) {
    this.#history = history;
    this.#read = read;
    this.#records = records;
  }

  /** The runs that a principal may read, newest first. */
  async runs(principal: Principal, query: RunsQuery): Promise<Page<Run>> {
    const list = await this.#runList(principal, query);
    return list ? readPage(this.#read, list.source, { ...query, matches: list.matches }) : { items: [] };
  }

  async countRuns(principal: Principal, search: RunSearch): Promise<{ count: number; exact: boolean }> {
    const list = await this.#runList(principal, search);
    return list ? countList(this.#read, list.source, list) : { count: 0, exact: true };
  }

  /** There is none if it asks for work that the principal may not read. */
  async #runList(principal: Principal, query: Omit<RunsQuery, 'limit'>) {
    const { status, sessionKey, since, until } = query;
    const { hasFields, hasContent, termsDecide } = runMatcher(query);
    const matches = (run: Run) => mayRead(principal, run) && hasFields(run) && (query.matches?.(run) ?? true);
    const load = async (id: string, isFromDatabase: boolean) => {
      const run = await this.#records.summary(id);
      if (!run || !hasContent || (isFromDatabase && termsDecide) || !matches(run)) return run;
      return (await this.#testWhole(run, hasContent)) ? run : undefined;
    };
    const filter = { ...query, principalId: ownerFilter(principal) ?? query.principalId };
    if (filter.principalId !== (query.principalId ?? filter.principalId)) return undefined;
    const source: ListSource<Run> = {
      ...(await this.#narrowestIndex(principal, query)),
      moved: async (bounds) =>
        isUnfinishedStatus(status) || (sessionKey !== undefined && (await this.#movedUpTo(sessionKey)) === undefined)
          ? []
          : this.#history.read((reader) => reader.runs(filter, bounds)),
      load,
      since,
      until,
      timeOf: ({ spec }) => spec.createdAt,
    };
    const isUnfiltered = termsOfSearch(filter).length === 0;
    const mayReadAny = hasScope(principal, 'operator.sessions.read');
    const isSure = (isFromDatabase: boolean) => mayReadAny && (isUnfiltered || (isFromDatabase && termsDecide));
    return { source, matches, isSure };
  }

  #testWhole(summary: Run, test: (run: Run) => boolean): Promise<boolean> | boolean {
    if (!isAbridged(summary) && !summary.spec.taskIsCut) return test(summary);
    return this.#longRuns.run(async () => {
      const run = await this.#records.run(summary.id);
      return run !== undefined && test(await this.#records.withWholeTask(run));
    });
  }

  /** A cursor names a run, so a principal is never paged through the index of work that it may not read. */
  async #narrowestIndex(principal: Principal, { status, deliveryStatus, sessionKey, treeId, agentId }: RunSearch) {
    const readsAll = hasScope(principal, 'operator.read');
    const readable = (work: Run | Session | undefined) => work !== undefined && mayRead(principal, work);
    if (sessionKey !== undefined && (readsAll || readable(await this.#records.session(sessionKey))))
      return { index: treeKeys.runsOfSession(sessionKey) };
    const top = treeId === undefined ? undefined : await this.#records.summary(treeId);
    if (treeId !== undefined && (readsAll || readable(top)))
      return { index: treeKeys.runsOfTree(treeId), extra: top && indexEntry(top.spec.createdAt, treeId) };
    if (!readsAll) return { index: globalKeys.runs(`of:${principal.id}`) };
    if (deliveryStatus === 'stuck') return { index: globalKeys.runs('stuck') };
    if (isUnfinishedStatus(status)) return { index: globalKeys.runs('unfinished') };
    if (status !== undefined && status !== 'done') return { index: globalKeys.runs(status) };
    return { index: globalKeys.runs(indexOfAgent(agentId)) };
  }

  /** The sessions that a principal may read, newest first. The filters only narrow the search: `matches` decides. */
  sessions(principal: Principal, query: SessionsQuery): Promise<Page<Session>> {
    const { kind, agentId, group, hasWorktree, byUse } = query;
    const principalId = ownerFilter(principal);
    const isListed = kind !== undefined && kind !== 'hidden';
    const listed = byUse ? 'used' : 'listed';
    const everyones = hasWorktree ? 'worktrees' : isListed ? listed : indexOfAgent(agentId);
    const filter = { principalId, kind, agentId, group, hasWorktree, byUse };
    const source: ListSource<Session> = {
      index: globalKeys.sessions(principalId ? `${isListed ? listed : 'of'}:${principalId}` : everyones),
      moved: (bounds) => this.#history.read((reader) => reader.sessions(filter, bounds)),
      load: (key) => this.#records.session(key),
      timeOf: (session) => (byUse ? session.updatedAt : session.createdAt),
    };
    return readPage(this.#read, source, query);
  }

  /** The sessions that have a managed worktree, newest first. */
  worktrees(principal: Principal, query: PageQuery<Session>): Promise<Page<Session>> {
    return this.sessions(principal, { ...query, hasWorktree: true });
  }

  machineIds(): Promise<string[]> {
    return this.#read('SMEMBERS', globalKeys.machines);
  }

  /** When the last of a session's runs below it that have moved ended. There is none if no run of it has moved. */
  async #movedUpTo(sessionKey: string): Promise<number | undefined> {
    const [version, upTo] = await this.#read<(string | null)[]>(
      'HMGET',
      treeKeys.session(sessionKey),
      'v',
      'movedUpTo',
    );
    if (version === null) return Number.POSITIVE_INFINITY;
    return upTo === null ? undefined : Number(upTo);
  }

  async #hasMovedBelow(sessionKey: string, since: number): Promise<boolean> {
    return ((await this.#movedUpTo(sessionKey)) ?? 0) >= Math.max(since, 1);
  }

  /** The ids of the runs that a session controls and that ended at `since` or later, the last to end first. */
  async #endedIds(sessionKey: string, since: number, limit = Number.MAX_SAFE_INTEGER): Promise<string[]> {
    const range = ['+inf', since, 'BYSCORE', 'REV', 'LIMIT', 0, limit, 'WITHSCORES'];
    const [words, hasMoved] = await Promise.all([
      this.#read<string[]>('ZRANGE', treeKeys.ended(sessionKey), ...range),
      this.#hasMovedBelow(sessionKey, since),
    ]);
    const ends = new Map<string, number>();
    for (let at = 0; at < words.length; at += 2) ends.set(words[at] as string, Number(words[at + 1]));
    const most = Math.min(limit, MAX_MOVED_BELOW);
    const moved = hasMoved ? await this.#history.read((reader) => reader.ended(sessionKey, since, most)) : [];
    for (const { id, endedAt } of moved ?? []) ends.set(id, endedAt);
    const sorted = [...ends].sort(([a, aEnd], [b, bEnd]) => bEnd - aEnd || (a < b ? 1 : -1));
    return sorted.slice(0, limit).map(([id]) => id);
  }

  /** The unfinished runs that a session controls. */
  async activeRuns(sessionKey: string): Promise<Run[]> {
    return this.#records.summaries(await this.#read('ZRANGE', treeKeys.active(sessionKey), 0, -1));
  }

  /** The runs that a session controls and that are unfinished or ended after `since`, in the order of their spawns. */
  async controlledRuns(sessionKey: string, since: number): Promise<Run[]> {
    const ids = await Promise.all([
      this.#read<string[]>('ZRANGE', treeKeys.active(sessionKey), 0, -1),
      this.#endedIds(sessionKey, since),
    ]);
    const runs = await this.#records.summaries([...new Set(ids.flat())]);
    return runs.sort(inSpawnOrder);
  }

  /** At most so many of the runs that a session controls: the oldest unfinished ones, and those that ended last. */
  async latestControlledRuns(
    sessionKey: string,
    most: { active: number; ended: number },
  ): Promise<{ runs: Run[]; truncated: boolean }> {
    const [active, ended] = await Promise.all([
      this.#read<string[]>('ZRANGE', treeKeys.active(sessionKey), 0, most.active),
      this.#endedIds(sessionKey, 0, most.ended + 1),
    ]);
    const runs = await this.#records.summaries([...active.slice(0, most.active), ...ended.slice(0, most.ended)]);
    return { runs: runs.sort(inSpawnOrder), truncated: active.length > most.active || ended.length > most.ended };
  }

  phases(run: Run): Promise<Phase[]> {
    return readPhases(this.#read, this.#history, run);
  }

  /** The outbound that last failed to carry a run's result. */
  stuckDelivery(runId: string): Promise<string | null> {
    return this.#read('HGET', treeKeys.run(runId), 'stuck');
  }

  /** The ended runs that a session controls and whose results have not been delivered. */
  async undeliveredRuns(sessionKey: string): Promise<Run[]> {
    return this.#records.summaries(await this.#read('ZRANGE', treeKeys.undelivered(sessionKey), 0, -1));
  }

  /** Whether any run that a session controls is unfinished or undelivered. */
  async hasWorkBelow(sessionKey: string): Promise<boolean> {
    return (await this.#read<number>('EXISTS', treeKeys.active(sessionKey), treeKeys.undelivered(sessionKey))) > 0;
  }

  /** The first few of a session's children of each kind, and `spare` more undelivered ones. */
  async childIds(sessionKey: string, now: number, spare: number): Promise<ChildIds> {
    const list = async (key: string, since: number | '-inf', limit: number, { newest = false } = {}) => {
      const range = newest ? ['+inf', since, 'BYSCORE', 'REV'] : [since, '+inf', 'BYSCORE'];
      const ids = await this.#read<string[]>('ZRANGE', key, ...range, 'LIMIT', 0, limit);
      return { ids, total: ids.length < limit ? ids.length : await this.#read<number>('ZCOUNT', key, since, '+inf') };
    };
    const since = now - RECENT_MS;
    const [active, inRedis, undelivered, hasMoved] = await Promise.all([
      list(treeKeys.active(sessionKey), '-inf', BLOCK_LIMITS.active),
      list(treeKeys.ended(sessionKey), since, BLOCK_LIMITS.recent, { newest: true }),
      list(treeKeys.undelivered(sessionKey), '-inf', BLOCK_LIMITS.undelivered + spare),
      this.#hasMovedBelow(sessionKey, since),
    ]);
    // A turn does not wait for the database only to be reminded of finished work.
    const all = hasMoved && (await this.#endedIds(sessionKey, since).catch(ifHistoryUnavailable(undefined)));
    const recent = all ? { ids: all.slice(0, BLOCK_LIMITS.recent), total: all.length } : inRedis;
    return { active, recent, undelivered };
  }

  backlog(principalId: string): Promise<number> {
    return this.#read('SCARD', globalKeys.backlog(principalId));
  }

  /** Up to `most` of a principal's unfinished runs. */
  async someOfBacklog(principalId: string, most: number): Promise<Run[]> {
    return this.#records.summaries(await this.#read('SRANDMEMBER', globalKeys.backlog(principalId), most));
  }

  async groups(): Promise<string[]> {
    return (await this.#read<string[]>('SMEMBERS', globalKeys.groups)).sort();
  }

  async sessionOfThread(thread: string): Promise<Session | undefined> {
    const key = await this.#read<string | null>('HGET', globalKeys.threads, thread);
    return key === null ? undefined : this.#records.session(key);
  }

  /** The session whose worktree is at one of these paths. */
  async ownerOfWorktree(paths: string[]): Promise<Session | undefined> {
    const key = (await this.#read<(string | null)[]>('HMGET', globalKeys.worktrees, ...paths)).find(Boolean);
    return key ? this.#records.session(key) : undefined;
  }
}
