import type { Database } from '../store/database.ts';
import { broken } from './violation.ts';

/** Once every run is past retention, only sessions are left, with their transcripts and their groups' totals. */
export function checkNothingLeft(db: Database): void {
  const { runs, accounts, stashes, outbounds, orderedOutbounds, mail, agendas } = db;
  const { inboxes, weights, wakeThresholds, latches } = mail;
  const tables = {
    runs,
    accounts,
    stashes,
    outbounds,
    orderedOutbounds,
    parked: db.parked,
    inboxes,
    weights,
    wakeThresholds,
    latches,
    lanes: agendas.lanes,
    providerQueue: db.providers.waiting,
  };
  for (const [name, table] of Object.entries(tables))
    table.size === 0 || broken(`leaks: ${name} still has ${[...table.keys()]}`);

  const sessions = [...db.sessions.values()];
  for (const { key, open, turns, remainsOf, archiveAfterMs } of sessions) {
    open.length + turns.length === 0 || broken(`leaks: ${key} still lists runs`);
    (!remainsOf && archiveAfterMs === undefined) || broken(`leaks: ${key} never left the store`);
  }
  for (const key of db.counters.keys()) db.sessions.has(key) || broken(`leaks: the counters of ${key} outlive it`);
  for (const id of db.transcripts.keys())
    sessions.some(({ transcriptId }) => transcriptId === id) || broken(`leaks: the transcript ${id} is nobody's`);
}
