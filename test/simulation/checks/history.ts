// Once all is over, the history database has everything as it was last committed, and nothing that was deleted.
import { isDeepStrictEqual } from 'node:util';
import { type Session, sharedTranscripts } from '@brood/shared';
import type { Commit } from '../store/database.ts';
import type { World } from '../world.ts';
import { broken } from './violation.ts';

export class HistoryCheck {
  readonly #world: World;
  readonly #sessions = new Map<string, Session>();
  readonly #deleted: Session[] = [];
  readonly #entries = new Map<string, string[]>();
  /** By `account field` and `session counter`. */
  readonly #sums = new Map<string, number>();
  readonly #answers = new Set<string>();

  constructor(world: World) {
    this.#world = world;
  }

  #add(name: string, by: number): void {
    this.#sums.set(name, (this.#sums.get(name) ?? 0) + by);
  }

  onCommit({ sessions, effects }: Commit): void {
    for (const { before, after } of sessions) {
      if (!after || after === before) continue;
      if (before.version === 0 && !after.remainsOf)
        !this.#sessions.has(after.key) || broken(`history: ${after.key} was made a second time`);
      if (!after.remainsOf) this.#sessions.set(after.key, after);
      else if (before.version === 0) this.#sessions.delete(after.remainsOf) && this.#deleted.push(after);
    }
    for (const effect of effects) {
      const { type, transcriptId: id, once } = effect;
      if (type === 'append') this.#entries.set(id, [...(this.#entries.get(id) ?? []), JSON.stringify(effect.entry)]);
      if (type === 'addToLedger')
        for (const name in effect.add) this.#add(`${effect.accountId} ${name}`, effect.add[name]);
      if (type === 'count') this.#add(`${effect.sessionKey} ${effect.counter}`, effect.by);
      if (type === 'restoreRun' || type === 'restoreSession')
        this.#world.tally(`brought back: ${type.slice(7).toLowerCase()}`);
      if (type === 'answer' && once.key) {
        !this.#answers.has(once.key) || broken(`history: ${once.key} was answered twice`);
        this.#answers.add(once.key);
      }
    }
  }

  atEnd(): void {
    const { db, checker } = this.#world;
    const { history } = db;
    const hasEntries = (id: string, count?: number) =>
      isDeepStrictEqual(history.entries.get(id), this.#entries.get(id)?.slice(0, count));
    for (const run of checker.runs.values()) {
      history.runs.get(run.id)?.run === run || broken(`history: ${run.id} is not there as it was last saved`);
      for (const { id } of run.spec.accounts)
        for (const [name, sum] of Object.entries(history.ledgers.get(id)))
          name === 'runs' ||
            sum === (this.#sums.get(`${id} ${name}`) ?? 0) ||
            broken(`history: ${id} has ${sum} ${name}`);
    }
    for (const { key, version, transcriptId } of this.#sessions.values()) {
      const { session, length, counters } = history.sessions.get(key) ?? {};
      session?.version === version || broken(`history: ${key} is not there as it was last saved`);
      (hasEntries(transcriptId) && length === (this.#entries.get(transcriptId)?.length ?? 0)) ||
        broken(`history: the transcript of ${key} is not whole`);
      const wasDeleted = this.#deleted.some(({ remainsOf }) => remainsOf === key);
      for (const [name, count] of Object.entries(counters))
        wasDeleted ||
          count === this.#sums.get(`${key} ${name}`) ||
          broken(`history: ${key} counts ${count} for ${name}`);
    }
    for (const key of history.sessions.keys()) this.#sessions.has(key) || broken(`delete: ${key} is still there`);
    const shared = [...this.#sessions.values()].flatMap(sharedTranscripts);
    const segments = [...this.#sessions.values()].flatMap(({ past }) => past);
    for (const { remainsOf, transcriptId: id, sharedUpTo } of this.#deleted) {
      const kept = sharedUpTo?.transcriptId === id ? sharedUpTo.to : 0;
      const isEnough = segments.every(({ transcriptId, to }) => transcriptId !== id || to <= kept);
      (shared.includes(id) ? isEnough && hasEntries(id, kept) : !history.entries.has(id)) ||
        broken(`delete: the transcript of ${remainsOf} is wrong`);
    }
  }
}
