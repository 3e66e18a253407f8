// The indexes of pending approvals. The approvals themselves are in their runs.
import {
  type Approval,
  type ApprovalFilters,
  type ApprovalPage,
  type ApprovalView,
  approvalId,
  approvalView,
  hasScope,
  ifHistoryUnavailable,
  invalid,
  mayRead,
  type Principal,
  parseApprovalId,
  pendingApprovals,
  type Run,
  refuse,
  treeIdOf,
} from '@brood/shared';
import type { Commit } from './commit.ts';
import { globalKeys, idOfIndexEntry, indexEntry } from './keys.ts';
import type { Read } from './reader.ts';
import type { Records } from './records.ts';

/** Pads the number, so that the requests of one reply are listed in their order. */
const entryOf = (run: Run, { createdAt, number }: Approval): string =>
  indexEntry(createdAt, `${run.id}.${String(number).padStart(4, '0')}`);

const idOfEntry = (entry: string): string => idOfIndexEntry(entry).replace(/\.0+/, '.');

const sessionsOf = ({ spec }: Run): string[] => [...spec.ancestors, spec.sessionKey];

export function indexApprovals(commit: Commit, before: Run | undefined, after: Run): void {
  if (before?.progress.approvals === after.progress.approvals) return;
  const entriesOf = (run?: Run) => new Set(run && pendingApprovals(run).map((approval) => entryOf(run, approval)));
  const [old, current] = [entriesOf(before), entriesOf(after)];
  const { id, via } = after.spec.authority.principal;
  const owners = (via === undefined ? [id] : [id, via]).map((owner) => `of:${owner}`);
  for (const name of ['all', ...owners, `tree:${treeIdOf(after)}`, ...sessionsOf(after).map((key) => `in:${key}`)]) {
    for (const entry of old) if (!current.has(entry)) commit.add('ZREM', globalKeys.approvals(name), entry);
    for (const entry of current) if (!old.has(entry)) commit.add('ZADD', globalKeys.approvals(name), '0', entry);
  }
}

/** A cursor names a run, so a reader is never paged through the requests of others, nor told how many they are. */
const indexFor = (reader: Principal, wanted: string): string =>
  globalKeys.approvals(hasScope(reader, 'operator.read') ? wanted : `of:${reader.id}`);

export interface FoundApproval {
  run: Run;
  approval: Approval;
}

export function approvalIn(run: Run | undefined, id: string): FoundApproval | undefined {
  const approval = run?.progress.approvals?.find((one) => approvalId(run.id, one) === id);
  return run && approval && { run, approval };
}

/** Reads each run once, since siblings share their lineage and a run may have several requests. */
function readingOnce(read: (id: string) => Promise<Run | undefined>) {
  const reads = new Map<string, Promise<Run | undefined>>();
  return (id: string) => reads.get(id) ?? (reads.set(id, read(id)).get(id) as Promise<Run | undefined>);
}

export class Approvals {
  readonly #read: Read;
  readonly #records: Records;

  constructor(read: Read, records: Records) {
    this.#read = read;
    this.#records = records;
  }

  async find(id: string): Promise<FoundApproval | undefined> {
    const runId = parseApprovalId(id)?.runId;
    return runId === undefined ? undefined : approvalIn(await this.#records.run(runId), id);
  }

  /** A run above that lies in the history database has only its id while that is down. */
  views(reader: Principal, found: FoundApproval[]): Promise<ApprovalView[]> {
    const summary = readingOnce((id) => this.#records.summary(id).catch(ifHistoryUnavailable(undefined)));
    const viewOf = async ({ run, approval }: FoundApproval) => {
      const above = await Promise.all(run.spec.lineage.map(summary));
      const readable = above.filter((other): other is Run => other !== undefined && mayRead(reader, other));
      return approvalView(run, approval, readable);
    };
    return Promise.all(found.map(viewOf));
  }

  /** The ids of the runs of a tree that have a request pending. */
  async askingRuns(treeId: string): Promise<string[]> {
    const entries = await this.#read<string[]>('ZRANGE', globalKeys.approvals(`tree:${treeId}`), 0, -1);
    return [...new Set(entries.flatMap((entry) => parseApprovalId(idOfEntry(entry))?.runId ?? []))];
  }

  /** Those that the reader may see, oldest first. */
  async page(reader: Principal, query: ApprovalFilters & { limit: number; cursor?: string }): Promise<ApprovalPage> {
    const { runId, treeId, sessionKey, status = 'pending', limit, cursor } = query;
    if (status !== 'pending' && runId === undefined)
      refuse(invalid('invalid_request', 'status: only pending approvals can be listed without a runId.'));
    const runOf = readingOnce((id) => this.#records.run(id));
    const entries = await (runId === undefined
      ? this.#pendingEntries(reader, query)
      : runOf(runId).then((run) => {
          const own = run && mayRead(reader, run) ? run.progress.approvals?.map((one) => entryOf(run, one)) : [];
          return (own ?? []).filter((entry) => !cursor || entry > cursor).slice(0, limit + 1);
        }));
    const load = async (id: string) => approvalIn(await runOf(parseApprovalId(id)?.runId ?? ''), id);
    const matches = ({ run, approval }: FoundApproval) =>
      mayRead(reader, run) &&
      (status === 'all' || status === (approval.outcome?.status ?? 'pending')) &&
      (treeId === undefined || treeIdOf(run) === treeId) &&
      (sessionKey === undefined || sessionsOf(run).includes(sessionKey));
    const found = await Promise.all(entries.slice(0, limit).map(idOfEntry).map(load));
    const shown = found.filter((one): one is FoundApproval => one !== undefined && matches(one));
    return {
      approvals: await this.views(reader, shown),
      nextCursor: entries.length > limit ? entries[limit - 1] : undefined,
      total: runId || treeId || sessionKey ? undefined : await this.#read<number>('ZCARD', indexFor(reader, 'all')),
    };
  }

  #pendingEntries(reader: Principal, query: ApprovalFilters & { limit: number; cursor?: string }): Promise<string[]> {
    const { treeId, sessionKey, limit, cursor } = query;
    const narrowest = treeId ? `tree:${treeId}` : sessionKey ? `in:${sessionKey}` : 'all';
    return this.#read(
      'ZRANGEBYLEX',
      indexFor(reader, narrowest),
      cursor ? `(${cursor}` : '-',
      '+',
      'LIMIT',
      0,
      limit + 1,
    );
  }
}
