import { type QueuedTurn, WORK_ITEMS } from '@brood/shared';

export const TURNS = 'run-executor';

class Agenda {
  readonly ready = new Set<string>();
  /** Member to the token of the claim on it. */
  readonly held = new Map<string, string>();
  /** Asked for once more while held. */
  readonly again = new Set<string>();
  /** Member to when its last holder died or failed. */
  readonly lost = new Map<string, number>();
  /** The members that were passed on, by queue. */
  readonly passed = new Map<string, Set<string>>();
}

const rankOf = ({ woken, priority = 0 }: QueuedTurn): number => (woken ? -1 : priority);

export interface AgendaListener {
  onReady(agenda: string): void;
  onTimer(at: number): void;
  onRevoked(token: string, member: string): void;
}

/** Due work, claims and lanes. Which ready member goes first is left to the taker, so only a lane's queue has an order. */
export class Agendas {
  readonly byName = new Map([TURNS, ...Object.values(WORK_ITEMS)].map((name) => [name, new Agenda()]));
  readonly timers = new Map<string, { kind: string; id: string; at: number }>();
  readonly lanes = new Map<string, { inside: Set<string>; waiting: QueuedTurn[] }>();
  readonly #listener: AgendaListener;

  constructor(listener: AgendaListener) {
    this.#listener = listener;
  }

  get isIdle(): boolean {
    return this.byName.values().every(({ ready, held, passed }) => ready.size + held.size + passed.size === 0);
  }

  holds({ agenda, member, token }): boolean {
    return this.byName.get(agenda).held.get(member) === token;
  }

  #makeReady(name: string, member: string): void {
    const { ready } = this.byName.get(name);
    const wasEmpty = ready.size === 0;
    ready.add(member);
    if (wasEmpty) this.#listener.onReady(name);
  }

  enqueue(kind: string, id: string, at?: number): void {
    const member = `${kind} ${id}`;
    const { held, again } = this.byName.get(WORK_ITEMS[kind]);
    if (at !== undefined) {
      this.timers.set(member, { kind, id, at: Math.ceil(at) });
      this.#listener.onTimer(Math.ceil(at));
    } else if (held.has(member)) again.add(member);
    else this.#makeReady(WORK_ITEMS[kind], member);
  }

  dropTimer(kind: string, id: string): void {
    this.timers.delete(`${kind} ${id}`);
  }

  /** Returns what the due timers were for. */
  fireTimers(now: number): string[] {
    const due = [...this.timers.values()].filter(({ at }) => at <= now);
    for (const { kind, id } of due) {
      this.dropTimer(kind, id);
      this.enqueue(kind, id);
    }
    return due.map(({ id }) => id);
  }

  schedule(turn, lane): void {
    if (lane) {
      const { inside, waiting } = this.lanes.get(lane.id) ?? { inside: new Set(), waiting: [] };
      const others = waiting.filter(({ runId }) => runId !== turn.runId);
      const isFull = inside.size >= lane.limit;
      const place = others.filter((other) => rankOf(other) <= rankOf(turn)).length;
      this.lanes.set(lane.id, { inside, waiting: isFull ? others.toSpliced(place, 0, turn) : waiting });
      if (isFull) return;
      inside.add(turn.runId);
    }
    this.#makeReady(TURNS, turn.runId);
  }

  deschedule(runId: string, lane, isOwn: boolean): void {
    const { ready, held, lost, passed } = this.byName.get(TURNS);
    if (!isOwn) {
      if (held.has(runId)) this.#listener.onRevoked(held.get(runId), runId);
      ready.delete(runId);
      lost.delete(runId);
      for (const members of passed.values()) members.delete(runId);
    }
    held.delete(runId);
    const state = lane && this.lanes.get(lane.id);
    if (!state) return;
    if (!state.inside.delete(runId)) state.waiting = state.waiting.filter((turn) => turn.runId !== runId);
    else {
      for (const next of state.waiting.splice(0, lane.limit - state.inside.size)) {
        state.inside.add(next.runId);
        this.#makeReady(TURNS, next.runId);
      }
    }
    if (state.inside.size + state.waiting.length === 0) this.lanes.delete(lane.id);
  }

  /** Claims a ready member. Returns when its last holder was lost, if it was. */
  take(name: string, member: string, token: string): number | undefined {
    const { ready, held, lost } = this.byName.get(name);
    const lostAt = lost.get(member);
    ready.delete(member);
    lost.delete(member);
    held.set(member, token);
    return lostAt;
  }

  /** With `failedAt`, the member is ready again. */
  release(claim, failedAt?: number): void {
    if (!this.holds(claim)) return;
    const { held, again, lost } = this.byName.get(claim.agenda);
    held.delete(claim.member);
    if (failedAt !== undefined) lost.set(claim.member, failedAt);
    if (again.delete(claim.member) || failedAt !== undefined) this.#makeReady(claim.agenda, claim.member);
  }

  /** Leaves a claimed member to the processes that take from `queue`. */
  pass(claim, queue: string): void {
    if (!this.holds(claim)) return;
    const { held, again, lost, passed } = this.byName.get(claim.agenda);
    held.delete(claim.member);
    again.delete(claim.member);
    if (claim.lostAt !== undefined) lost.set(claim.member, claim.lostAt);
    passed.set(queue, (passed.get(queue) ?? new Set()).add(claim.member));
  }

  /** A process has come that takes from `queue`. */
  offerPassed(name: string, queue: string): void {
    const { held, again, passed } = this.byName.get(name);
    for (const member of passed.get(queue) ?? []) {
      if (held.has(member)) again.add(member);
      else this.#makeReady(name, member);
    }
    passed.delete(queue);
  }

  /** Takes back the claims whose tokens begin with this process's name. */
  evict(processName: string, lastAlive: number): void {
    for (const [name, { held, lost }] of this.byName) {
      for (const [member, token] of held) {
        if (!token.startsWith(`${processName}:`)) continue;
        held.delete(member);
        lost.set(member, lastAlive);
        this.#listener.onRevoked(token, member);
        this.#makeReady(name, member);
      }
    }
  }
}
