// The store's ways to read, over the model. Each takes as many round trips as the real one, since races lie between them.
import {
  controllersOf,
  EMPTY_LEDGER,
  isEnded,
  isFinal,
  RECENT_MS,
  type Run,
  runView,
  segmentsOf,
  tombstoneKey,
} from '@brood/shared';
import type { Database } from './database.ts';

/** Looks at the database at some later moment, and answers later still. */
type Read = <T>(look: () => T) => Promise<T>;

export const pendingResults = (db: Database, id: string): number =>
  [...db.runs.values()].filter(
    (run) => run.spec.requester.runId === id && run.delivery.status === 'pending' && !isFinal(run),
  ).length;

function recordsOf(db: Database, read: Read) {
  const runs = async (ids) => (ids.length > 0 ? read(() => ids.flatMap((id) => db.runs.get(id) ?? [])) : []);
  async function archived(key) {
    const [deletesSeen, isDeleted] = await read(() => [db.deletes, db.sessions.has(tombstoneKey(key))]);
    const session = isDeleted ? undefined : await read(() => db.archive.sessions.get(key));
    return session && { ...session, version: 0, deletesSeen };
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
    results(ids) {
      return this.runsById(ids);
    },
    runs,
    summaries: runs,
    withWholeTask: async (run) => run,
    runsById: async (ids) => new Map((await runs(ids)).map((run) => [run.id, run])),
    view: (run) => read(() => runView(run)),
    run: (id) => read(() => db.runs.get(id)),
    session: async (key) => (await read(() => db.sessions.get(key))) ?? archived(key),
    inbox: (mailbox) => read(() => db.mail.inboxes.of(mailbox)),
    pendingResults: (id) => read(() => pendingResults(db, id)),
    mailbox: (id) => read(() => ({ inbox: db.mail.inboxes.of(id), pending: pendingResults(db, id) })),
    mailWeight: (mailbox) => read(() => db.mail.weight(mailbox)),
    count: (sessionKey, counter) => read(() => db.counters.of(sessionKey, counter)),
    ledger: (accountId) => read(() => ({ ...EMPTY_LEDGER, ...db.accounts.get(accountId) })),
    stashed: (runId, name) => read(() => db.stashes.field(runId, name)),
    answer: (once) => read(() => db.answer(once)),
    projects: () => read(() => []),
    outbound: (id) => read(() => db.outbounds.get(id)),
  };
}

const isActive = (run: Run) => !isEnded(run.state);
const isUndelivered = (run: Run) =>
  isFinal(run) && run.delivery.status === 'pending' && run.spec.requester.kind === 'session';

function indexesOf(db: Database, read: Read, records) {
  const below = (key: string) => [...db.runs.values()].filter((run) => controllersOf(run).includes(key));
  const find = async (key: string, matches: (run: Run) => boolean): Promise<Run[]> => {
    const found = await read(() => below(key).filter(matches));
    return records.runs(found.map(({ id }) => id));
  };
  return {
    activeRuns: (key) => find(key, isActive),
    undeliveredRuns: (key) => find(key, isUndelivered),
    async controlledRuns(key, since) {
      const runs = await find(key, (run) => isActive(run) || run.state.endedAt >= since);
      return runs.sort((a, b) => a.spec.createdAt - b.spec.createdAt || a.spec.order - b.spec.order);
    },
    runs: (_principal, { sessionKey }) =>
      read(() => ({ items: [...db.runs.values()].filter(({ spec }) => spec.sessionKey === sessionKey) })),
    hasWorkBelow: (key) => read(() => below(key).some((run) => isActive(run) || isUndelivered(run))),
    backlog: (principalId) => read(() => db.backlog(principalId)),
    // This only feeds the prompt, so its bounds are left out.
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

function transcriptsOf(db: Database, read: Read) {
  const { transcripts: files } = db.archive;
  const readSegment = async ({ transcriptId: id, from, to }) => {
    const entries = await read(() => db.transcripts.of(id).slice(from, to));
    if (to === Number.POSITIVE_INFINITY || entries.length > 0) return entries;
    const archived = await read(() => files.get(id));
    if (!archived) throw new Error(`the transcript ${id} is neither in the store nor in the archive`);
    return archived.slice(from, to);
  };
  return {
    ownLength: ({ transcriptId }) => read(() => db.transcripts.of(transcriptId).length),
    read: async (session, from, to) => (await Promise.all(segmentsOf(session, from, to).map(readSegment))).flat(),
    async copyToArchive({ transcriptId: id }) {
      const entries = await read(() => db.transcripts.of(id));
      await read(() => entries.length > (files.get(id)?.length ?? 0) && files.set(id, entries));
      return entries.length;
    },
  };
}

export function readersOf(db: Database, read: Read) {
  const records = recordsOf(db, read);
  const { sessions: files, buried } = db.archive;
  const archive = {
    putSession: (session) =>
      read(() => {
        if (session.updatedAt <= buried.get(session.key) || files.get(session.key)?.version > session.version) return;
        files.set(session.key, session);
      }),
    deleteSession: (key, upTo) => read(() => buried.set(key, upTo) && files.delete(key)),
    removeTranscript: (id) => read(() => db.archive.transcripts.delete(id)),
  };
  return { records, archive, indexes: indexesOf(db, read, records), transcripts: transcriptsOf(db, read) };
}
