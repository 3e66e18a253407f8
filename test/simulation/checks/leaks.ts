import type { Database } from '../store/database.ts';
import { broken } from './violation.ts';

/** Once all is over, everything has moved to the history database. */
export function checkNothingLeft(db: Database): void {
  const { runs, accounts, stashes, outbounds, orderedOutbounds, mail, agendas } = db;
  const { inboxes, weights, wakeThresholds, latches } = mail;
  const tables = {
    runs,
    sessions: db.sessions,
    transcripts: db.transcripts,
    offsets: db.offsets,
    counters: db.counters,
    moves: db.moves.due,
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
}
