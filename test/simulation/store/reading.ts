// The store's ways to read, over the model. Each takes as many round trips as the real one, since races lie between them.
import {
  approvalView,
  awaitsApproval,
  controllersOf,
  EMPTY_LEDGER,
  isTombstoneKey,
  parseApprovalId,
  RECENT_MS,
  type Run,
  runView,
  segmentsOf,
  treeIdOf,
} from '@brood/shared';
import { approvalIn } from '@brood/store';
import { type Database, isActive, isUndelivered } from './database.ts';

/** Looks at the database at some later moment, and answers later still. */
type Read = <T>(look: () => T) => Promise<T>;

function recordsOf(db: Database, read: Read, query: Read) {
  const marked = (record) => record && { ...record, inHistory: true };
  const run = async (id) => (await read(() => db.runs.get(id))) ?? query(() => marked(db.history.runs.get(id)?.run));
  const runs = async (ids) => (await Promise.all(ids.map(run))).filter(Boolean);
  async function session(key) {
    const found = await read(() => db.sessions.get(key));
    if (found || isTombstoneKey(key) || (await read(() => db.isMasked(key)))) return found;
    return query(() => marked(db.history.sessions.get(key)?.session));
  }
  async function answer(once) {
    const found = await read(() => db.answer(once));
    return found !== undefined || !once.key || once.staysInRedis
      ? found
      : query(() => db.history.answers.get(once.key));
  }
  async function ledger(id) {
    const found = await read(() => db.accounts.has(id) && { ...db.accounts.get(id) });
    return { ...EMPTY_LEDGER, ...(found || (await query(() => db.history.ledgers.get(id)))) };
  }
  return {
    async runWithSession(id) {
      const [run, mailWeight, pendingResults] = await Promise.all([
        this.run(id),
        this.mailWeight(id),
        this.pendingResults(id),
      ]);
      return { run, session: run && (await this.session(run.spec.sessionKey)), mailWeight, pendingResults };
    },
    async openInboxes({ open }) {
      return Promise.all((await runs(open)).map(async (run) => ({ run, inbox: await this.inbox(run.id) })));
    },
    results(ids) {
      return this.runsById(ids);
    },
    runs,
    summaries: runs,
    summary: run,
    sessions: async (keys) => (await Promise.all(keys.map(session))).filter(Boolean),
    withWholeTask: async (run) => run,
    runsById: async (ids) => new Map((await runs(ids)).map((run) => [run.id, run])),
    view: (run) => read(() => runView(run)),
    run,
    session,
    inbox: (mailbox) => read(() => db.mail.inboxes.of(mailbox)),
    pendingResults: (id) => read(() => db.pendingResults(id)),
    mailbox: (id) => read(() => ({ inbox: db.mail.inboxes.of(id), pending: db.pendingResults(id) })),
    mailWeight: (mailbox) => read(() => db.mail.weight(mailbox)),
    count: (sessionKey, counter) => read(() => db.counters.of(sessionKey, counter)),
    ledger,
    stashed: (runId, name) => read(() => db.stashes.field(runId, name)),
    answer,
    projects: () => read(() => []),
    outbound: (id) => read(() => db.outbounds.get(id)),
  };
}

function indexesOf(db: Database, read: Read, query: Read, records) {
  const below = (key: string) => [...db.runs.values()].filter((run) => controllersOf(run).includes(key));
  const find = async (key: string, matches: (run: Run) => boolean): Promise<Run[]> => {
    const found = await read(() => below(key).filter(matches));
    return records.runs(found.map(({ id }) => id));
  };
  /** In Redis first, and then in the history database. */
  const findAnywhere = async (matches: (run: Run) => boolean): Promise<Run[]> => {
    const found = [
      ...(await read(() => [...db.runs.values()].filter(matches))),
      ...(await query(() => db.history.matching(matches))),
    ];
    return records.runs([...new Set(found.map(({ id }) => id))]);
  };
  return {
    activeRuns: (key) => find(key, isActive),
    undeliveredRuns: (key) => find(key, isUndelivered),
    async controlledRuns(key, since) {
      const runs = await findAnywhere(
        (run) => controllersOf(run).includes(key) && (isActive(run) || run.state.endedAt >= since),
      );
      return runs.sort((a, b) => a.spec.createdAt - b.spec.createdAt || a.spec.order - b.spec.order);
    },
    runs: async (_principal, { sessionKey }) => ({
      items: await findAnywhere(({ spec }) => spec.sessionKey === sessionKey),
    }),
    hasWorkBelow: (key) => read(() => db.hasWorkBelow(key)),
    backlog: (principalId) => read(() => db.backlog(principalId)),
    // This only feeds the prompt, so its bounds and the runs that have moved are left out.
    childIds: (key, now) =>
      read(() => {
        const all = below(key);
        const list = (runs: Run[]) => ({ ids: runs.map(({ id }) => id), total: runs.length });
        return {
          active: list(all.filter(isActive)),
          recent: list(all.filter(({ state }) => state.endedAt >= now - RECENT_MS)),
          undelivered: list(all.filter(isUndelivered)),
        };
      }),
  };
}

function transcriptsOf(db: Database, read: Read, query: Read) {
  /** There is no offset if Redis has nothing of the transcript, nor its session. */
  const inRedis = (session, id) =>
    read(() => {
      const isHere = db.transcripts.has(id) || (id === session.transcriptId && db.sessions.has(session.key));
      return { offset: db.offsets.get(id) ?? (isHere ? 0 : undefined), held: db.transcripts.of(id) };
    });
  const movedLength = async ({ key, transcriptId }) => {
    const moved = await query(() => db.history.sessions.get(key));
    return moved?.session.transcriptId === transcriptId ? moved.length : 0;
  };
  async function readSegment(session, { transcriptId: id, from, to }) {
    const { held, offset = to === Number.POSITIVE_INFINITY ? await movedLength(session) : to } = await inRedis(
      session,
      id,
    );
    const [recent, movedTo] = [held.slice(Math.max(from - offset, 0), Math.max(to - offset, 0)), Math.min(to, offset)];
    if (from >= movedTo) return recent;
    const moved = await query(() => db.history.entries.get(id)?.slice(from, movedTo));
    if (moved?.length !== movedTo - from) throw new Error(`the history database lacks entries of the transcript ${id}`);
    return [...moved.map((line) => JSON.parse(line)), ...recent];
  }
  return {
    async ownLength(session) {
      const { offset, held } = await inRedis(session, session.transcriptId);
      return offset === undefined ? movedLength(session) : offset + held.length;
    },
    read: async (session, from, to) =>
      (await Promise.all(segmentsOf(session, from, to).map((segment) => readSegment(session, segment)))).flat(),
  };
}

/** `query` is to the history database what `read` is to Redis. */
export function readersOf(db: Database, read: Read, query = read) {
  const records = recordsOf(db, read, query);
  const empty = { ...EMPTY_LEDGER, warnings: 0, leastTokens: 0, leastNanoUsd: 0 };
  const budgets = { ledger: (id) => read(() => ({ ...empty, ...db.periodAccounts.get(id) })) };
  const approvals = {
    find: async (id) => approvalIn(await records.run(parseApprovalId(id).runId), id),
    views: async (_reader, found) => found.map(({ run, approval }) => approvalView(run, approval)),
    askingRuns: (treeId) =>
      read(() => db.unfinished().flatMap((run) => (treeIdOf(run) === treeId && awaitsApproval(run) ? run.id : []))),
  };
  return {
    records,
    approvals,
    budgets,
    indexes: indexesOf(db, read, query, records),
    transcripts: transcriptsOf(db, read, query),
  };
}
