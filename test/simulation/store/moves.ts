// The queue of moves, and what the mover reads.
import { isFinal, sharedTranscripts } from '@brood/shared';
import { ClaimLost } from '@brood/store';
import type { Agendas } from './agendas.ts';
import type { Database } from './database.ts';

const ANSWER = 'answer:';

export class MoveQueue {
  /** Member to when it is due. */
  readonly due = new Map<string, number>();
  taken: string[] = [];
  /** How many records have left, and for each name that can be used again, that count when it last did. */
  departures = 0;
  readonly departed = new Map<string, number>();
  readonly #agendas: Agendas;

  constructor(agendas: Agendas) {
    this.#agendas = agendas;
  }

  add({ sessionKey, answerKey }, at: number): void {
    const member = sessionKey ?? ANSWER + answerKey;
    this.due.set(member, Math.min(Math.ceil(at), this.due.get(member) ?? Number.POSITIVE_INFINITY));
    this.#askAt(at);
  }

  #askAt(at: number): void {
    if (!(this.#agendas.timers.get('move all')?.at <= at)) this.#agendas.enqueue('move', 'all', at);
  }

  take(now: number) {
    if (this.taken.length === 0) this.taken = [...this.due].flatMap(([member, at]) => (at <= now ? member : []));
    for (const member of this.taken) if (this.due.get(member) <= now) this.due.delete(member);
    return {
      sessionKeys: this.taken.filter((member) => !member.startsWith(ANSWER)),
      answerKeys: this.taken.flatMap((member) => (member.startsWith(ANSWER) ? member.slice(ANSWER.length) : [])),
    };
  }

  finish(atOnce: boolean): void {
    this.taken = [];
    if (atOnce) this.#agendas.enqueue('move', 'all');
    else if (this.due.size > 0) this.#askAt(Math.min(...this.due.values()));
  }

  depart(name?: string): void {
    this.departures++;
    if (name) this.departed.set(name, this.departures);
  }
}

/** `hasRoom` says whether the batch has room for one more thing. */
export function movesOf(db: Database, read, now: () => number, hasRoom: () => boolean) {
  const underClaim = async (claim, act) => {
    const done = await read(() => db.agendas.holds(claim) && { value: act() });
    if (!done) throw new ClaimLost();
    return done.value;
  };
  return {
    take: (claim) => underClaim(claim, () => db.moves.take(now())),
    finish: (claim, { more }) => underClaim(claim, () => db.moves.finish(more)),
    departures: () => read(() => db.moves.departures),
    session: (key) =>
      read(() => {
        const session = db.sessions.get(key);
        const own = [...db.runs.values()].filter(
          ({ id, spec }) => spec.sessionKey === key && !session?.open.includes(id),
        );
        const [counters, isMasked] = [{ ...db.counters.get(key) }, db.isMasked(key)];
        return {
          session,
          ended: own.map((run) => ({ run, timeline: [] })),
          counters,
          hasWorkBelow: db.hasWorkBelow(key),
          isMasked,
        };
      }),

    isShared: (id) =>
      read(() => db.sessions.values().some((one) => !one.remainsOf && sharedTranscripts(one).includes(id))),
    isUnfinished: (id) => read(() => db.runs.has(id) && !isFinal(db.runs.get(id))),
    wholeRun: (moved) => read(() => (hasRoom() ? moved : undefined)),
    contents: (id, to) =>
      read(() => {
        const [from, held] = [db.offsets.get(id) ?? 0, db.transcripts.of(id)];
        const wanted = held.slice(0, Math.max(0, Math.min(to - from, hasRoom() ? held.length : 1)));
        const lines = wanted.map((entry) => JSON.stringify(entry));
        return { from, lines, length: from + held.length, files: [], hasAllFiles: true };
      }),
    answer: (key) =>
      read(() => hasRoom() && (db.answers.has(key) ? { key, json: JSON.stringify(db.answers.get(key)) } : undefined)),
  };
}
