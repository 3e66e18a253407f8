// A model of the history database.
import { controllersOf, type HistoryBatch, sharedTranscripts } from '@brood/shared';

export class History {
  readonly runs = new Map();
  readonly sessions = new Map();
  readonly ledgers = new Map();
  /** By transcript, each as JSON. */
  readonly entries = new Map<string, string[]>();
  readonly answers = new Map();
  readonly orphans = new Set<string>();
  epoch = 0;

  write(epoch: number, batch: HistoryBatch): boolean {
    if (epoch !== this.epoch) return false;
    for (const { run, timeline } of batch.runs) this.runs.set(run.id, { run, timeline });
    for (const moved of batch.sessions) this.sessions.set(moved.session.key, moved);
    for (const [id, ledger] of batch.ledgers) this.ledgers.set(id, ledger);
    for (const { transcriptId, from, lines } of batch.entries) {
      const stored = this.entries.get(transcriptId) ?? [];
      for (const [index, line] of lines.entries()) stored[from + index] = line;
      this.entries.set(transcriptId, stored);
    }
    for (const { key, json } of batch.answers) this.answers.set(key, JSON.parse(json));
    for (const key of batch.deletedSessions) this.sessions.delete(key);
    for (const id of batch.deletedTranscripts) this.entries.delete(id);
    for (const { transcriptId, from } of batch.deletedEntries) this.entries.get(transcriptId)?.splice(from);
    for (const id of batch.orphanedTranscripts) this.orphans.add(id);
    const shared = [...this.sessions.values()].flatMap(({ session }) => sharedTranscripts(session));
    for (const id of batch.releasedTranscripts)
      if (!shared.includes(id) && this.orphans.delete(id)) this.entries.delete(id);
    return true;
  }

  matching(matches) {
    return [...this.runs.values()].map(({ run }) => run).filter(matches);
  }

  /** The part of the real reader that brings records back. */
  readonly reader = {
    wholeRun: (id) => this.runs.get(id),
    session: (key) => this.sessions.get(key),
    ledger: (id) => this.ledgers.get(id),
    ended: (key) =>
      this.matching((run) => controllersOf(run).includes(key))
        .map(({ id, state }) => ({ id, endedAt: state.endedAt }))
        .sort((a, b) => b.endedAt - a.endedAt),
  };
}
