// Finding records. Every list is read from an index that the commits keep; nothing scans the keyspace.
// Runs come as summaries.
import {
  BLOCK_LIMITS,
  type Children,
  DEFAULT_AGENT_ID,
  hasScope,
  mayRead,
  type Phase,
  type Principal,
  RECENT_MS,
  type Run,
  type RunStatus,
  type Session,
  shownStatus,
  treeIdOf,
} from '@brood/shared';
import { globalKeys, idOfIndexEntry, indexEntry, treeKeys } from './keys.ts';
import type { Read } from './reader.ts';
import type { Records } from './records.ts';
import { readPhases } from './run-timeline.ts';

/** A filter that matches little ends its page here, with a cursor to go on from. */
const MAX_SCANNED = 2000;

export interface PageQuery<T> {
  limit: number;
  cursor?: string;
  matches(item: T): boolean;
}

export interface RunsQuery extends Partial<PageQuery<Run>> {
  limit: number;
  status?: RunStatus;
  sessionKey?: string;
  treeId?: string;
  agentId?: string;
}

/** An index, and an entry that belongs before all of its own. */
interface Source {
  index: string;
  oldest?: string;
}

export interface Page<T> {
  items: T[];
  nextCursor?: string;
}

export type ChildIds = Record<keyof Children, { ids: string[]; total: number }>;

const inSpawnOrder = (a: Run, b: Run): number => a.spec.createdAt - b.spec.createdAt || a.spec.order - b.spec.order;

const indexOfAgent = (id = DEFAULT_AGENT_ID): string => (id === DEFAULT_AGENT_ID ? 'all' : `by:${id}`);

export class Indexes {
  readonly #read: Read;
  readonly #records: Records;

  constructor(read: Read, records: Records) {
    this.#read = read;
    this.#records = records;
  }

  /** The runs that a principal may read, newest first. */
  async runs(principal: Principal, query: RunsQuery): Promise<Page<Run>> {
    const { status, sessionKey, treeId, agentId } = query;
    const matches = (run: Run) =>
      mayRead(principal, run) &&
      (status === undefined || status === shownStatus(run)) &&
      (agentId ?? run.spec.agentId) === run.spec.agentId &&
      (treeId ?? treeIdOf(run)) === treeIdOf(run) &&
      (sessionKey ?? run.spec.sessionKey) === run.spec.sessionKey &&
      (query.matches?.(run) ?? true);
    const source = await this.#narrowestIndex(principal, query);
    return this.#page(source, (id) => this.#records.summary(id), { ...query, matches });
  }

  /** A cursor names a run, so a principal is never paged through the index of work that it may not read. */
  async #narrowestIndex(principal: Principal, { status, sessionKey, treeId, agentId }: RunsQuery): Promise<Source> {
    const readsAll = hasScope(principal, 'operator.read');
    const readable = (work: Run | Session | undefined) => work !== undefined && mayRead(principal, work);
    if (sessionKey !== undefined && (readsAll || readable(await this.#records.session(sessionKey))))
      return { index: treeKeys.runsOfSession(sessionKey) };
    if (treeId !== undefined && (readsAll || readable(await this.#records.summary(treeId))))
      return { index: treeKeys.runsOfTree(treeId), oldest: indexEntry(0, treeId) };
    if (!readsAll) return { index: globalKeys.runs(`of:${principal.id}`) };
    if (status === 'queued' || status === 'running' || status === 'waiting')
      return { index: globalKeys.runs('unfinished') };
    if (status !== undefined && status !== 'done') return { index: globalKeys.runs(status) };
    return { index: globalKeys.runs(indexOfAgent(agentId)) };
  }

  /** The sessions that a principal may read, newest first. `listed` says that no hidden one will match. */
  sessions(
    principal: Principal,
    query: PageQuery<Session> & { listed?: boolean; agentId?: string },
  ): Promise<Page<Session>> {
    const everyones = query.listed ? 'listed' : indexOfAgent(query.agentId);
    const own = `${query.listed ? 'listed' : 'of'}:${principal.id}`;
    const index = globalKeys.sessions(hasScope(principal, 'operator.read') ? everyones : own);
    return this.#page({ index }, (key) => this.#records.session(key), query);
  }

  /** The sessions that have a managed worktree, newest first. */
  worktrees(principal: Principal, query: PageQuery<Session>): Promise<Page<Session>> {
    const index = globalKeys.sessions(hasScope(principal, 'operator.read') ? 'worktrees' : `of:${principal.id}`);
    return this.#page({ index }, (key) => this.#records.session(key), query);
  }

  machineIds(): Promise<string[]> {
    return this.#read('SMEMBERS', globalKeys.machines);
  }

  async #page<T>(
    { index, oldest }: Source,
    load: (id: string) => Promise<T | undefined>,
    query: PageQuery<T>,
  ): Promise<Page<T>> {
    const items: T[] = [];
    let cursor = query.cursor && Buffer.from(query.cursor, 'base64url').toString();
    const more = () => ({ items, nextCursor: Buffer.from(cursor ?? '').toString('base64url') });
    for (let scanned = 0, size = query.limit + 1; scanned < MAX_SCANNED; scanned += size, size *= 2) {
      const newest = cursor ? `(${cursor}` : '+';
      const entries = await this.#read<string[]>('ZREVRANGEBYLEX', index, newest, '-', 'LIMIT', 0, size);
      const ended = entries.length < size;
      if (ended && oldest && oldest !== cursor) entries.push(oldest);
      const loaded = await Promise.all(entries.map((entry) => load(idOfIndexEntry(entry))));
      for (const [place, item] of loaded.entries()) {
        if (items.length === query.limit) return more();
        if (item !== undefined && query.matches(item)) items.push(item);
        cursor = entries[place];
      }
      if (ended) return { items };
    }
    return more();
  }

  /** The unfinished runs that a session controls. */
  async activeRuns(sessionKey: string): Promise<Run[]> {
    return this.#records.summaries(await this.#read('ZRANGE', treeKeys.active(sessionKey), 0, -1));
  }

  /** The runs that a session controls and that are unfinished or ended after `since`, in the order of their spawns. */
  async controlledRuns(sessionKey: string, since: number): Promise<Run[]> {
    const ids = await Promise.all([
      this.#read<string[]>('ZRANGE', treeKeys.active(sessionKey), 0, -1),
      this.#read<string[]>('ZRANGE', treeKeys.ended(sessionKey), since, '+inf', 'BYSCORE'),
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
      this.#read<string[]>('ZRANGE', treeKeys.ended(sessionKey), 0, most.ended, 'REV'),
    ]);
    const runs = await this.#records.summaries([...active.slice(0, most.active), ...ended.slice(0, most.ended)]);
    return { runs: runs.sort(inSpawnOrder), truncated: active.length > most.active || ended.length > most.ended };
  }

  phases(run: Run): Promise<Phase[]> {
    return readPhases(this.#read, run);
  }

  /** The outbound that last failed to carry a run's result. */
  stuckDelivery(runId: string): Promise<string | null> {
    return this.#read('HGET', treeKeys.run(runId), 'stuck');
  }

  /** How many runs of each index were admitted from `from` until `to`, and a sample spread evenly over them. */
  async admittedBetween(from: number, to: number, sampleSize: number) {
    const [first, last] = [indexEntry(from, ''), indexEntry(to, '')];
    const count = (index: string, min = `[${first}`, max = `(${last}`) =>
      this.#read<number>('ZLEXCOUNT', globalKeys.runs(index), min, max);
    const [earlier, all, unfinished, failed, timeout, cancelled] = await Promise.all([
      count('all', '-', `(${first}`),
      count('all'),
      count('unfinished'),
      count('failed'),
      count('timeout'),
      count('cancelled'),
    ]);
    const size = Math.min(all, sampleSize);
    const ranks = Array.from({ length: size }, (_, place) => earlier + Math.floor(((place + 0.5) * all) / size));
    const entries = await Promise.all(
      ranks.map((at) => this.#read<string[]>('ZRANGE', globalKeys.runs('all'), at, at)),
    );
    const sample = await this.#records.summaries(entries.flat().map(idOfIndexEntry));
    return { counts: { all, unfinished, failed, timeout, cancelled }, sample };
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
    const [active, recent, undelivered] = await Promise.all([
      list(treeKeys.active(sessionKey), '-inf', BLOCK_LIMITS.active),
      list(treeKeys.ended(sessionKey), now - RECENT_MS, BLOCK_LIMITS.recent, { newest: true }),
      list(treeKeys.undelivered(sessionKey), '-inf', BLOCK_LIMITS.undelivered + spare),
    ]);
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
