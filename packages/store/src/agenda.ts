import { backoffMs, logLimiter } from '@brood/shared';
import type { Worker } from 'bullmq';
import { Claim, ClaimLost, type RunVersions } from './claim.ts';
import { type AgendaName, globalKeys } from './keys.ts';
import type { Link } from './link.ts';
import type { Queues } from './queues.ts';
import { ignore, type Notice } from './signals.ts';

/**
 * Small takes keep the stages of a busy executor overlapping, and its backlog in Redis instead of on the heap.
 * Chores must keep up with those turns, and there are several for each.
 */
const MAX_TAKE = { turns: 32, chores: 256 };
const RETRY = { minDelayMs: 1000, maxDelayMs: 30_000 };

interface Taken {
  token?: string;
  left: number;
  passedOver?: number;
  sizes?: number[];
  members?: string[];
  versions?: (RunVersions | false)[];
  lost?: Record<string, [at: number, failures?: number]>;
}

/** How many `bytes` there are for the turns that are `above` a size. */
export type Room = Record<'above' | 'bytes', number>;

export interface ConsumerOptions {
  /** How many members it works on at once. */
  slots: number;
  /** For turns. While it gives nothing, none is taken. */
  room?(): Room | undefined;
  /** If this throws, the member is tried again, later each time. */
  work(claim: Claim): Promise<void>;
}

/** Tells a service that its agenda has work. A ring may be doubled, lost or refused, since every heartbeat looks too. */
export function ring(queues: Queues, agenda: AgendaName): void {
  queues.internal(agenda).add('look', {}).catch(ignore);
}

/** Works through one agenda: takes from it when its queue rings, when a slot comes free, and at each heartbeat. */
export class Consumer {
  /** By `token member`. */
  readonly claims = new Map<string, Claim>();
  readonly #link: Link;
  readonly #agenda: AgendaName;
  readonly #options: ConsumerOptions;
  readonly #mayLog = logLimiter();
  readonly #working = new Set<Promise<void>>();
  readonly #bell: Worker;
  #taking: Promise<void> | undefined;
  /** The agenda may have ready members. */
  #wanted = false;
  /** Large turns wait for the memory that any turn's end may free. */
  #hasPassedOver = false;
  #stopping = false;
  #vacancy = Promise.withResolvers<void>();

  constructor(link: Link, agenda: AgendaName, options: ConsumerOptions) {
    this.#link = link;
    this.#agenda = agenda;
    this.#options = options;
    this.#bell = link.queues.workInternal(agenda, () => this.#answerBell(), 1);
    link.fleet.on('tick', this.#onTick).on('rejoined', this.#verifyClaims);
    link.signals.on('revoked', this.#onRevoked).on('gap', this.#verifyClaims);
  }

  /** Takes no more, and resolves when the work in hand has ended. */
  async stop(): Promise<void> {
    const { fleet, signals } = this.#link;
    this.#stopping = true;
    this.#vacancy.resolve();
    fleet.retire(this.#agenda);
    await Promise.all([this.#bell.close(true), this.#taking]);
    await Promise.all(this.#working);
    fleet.off('tick', this.#onTick).off('rejoined', this.#verifyClaims);
    signals.off('revoked', this.#onRevoked).off('gap', this.#verifyClaims);
  }

  get #free(): number {
    const { slots, room } = this.#options;
    return room && !room() ? 0 : slots - this.claims.size;
  }

  /** Tells whoever takes this session's next turn how large it is. */
  setBytes({ member }: Claim, bytes: number): void {
    this.#link.writer.write(['setBytes', member, bytes]).catch(ignore);
  }

  /** Takes from the agenda, if it has room to. */
  offer(): boolean {
    this.#look();
    return this.#free > 0 && !this.#stopping;
  }

  async #answerBell(): Promise<void> {
    if (this.offer()) return;
    // Pass the ring on, and hear no other until there is room.
    ring(this.#link.queues, this.#agenda);
    this.#vacancy = Promise.withResolvers();
    if (!this.#stopping) await this.#vacancy.promise;
  }

  readonly #onTick = (): void => {
    if (this.#link.fleet.depths[this.#agenda]) this.#look();
  };

  #look(): void {
    this.#wanted = true;
    this.#takeIfWanted();
  }

  #takeIfWanted(): void {
    if (!this.#wanted || this.#taking || this.#stopping || this.#free <= 0) return;
    this.#wanted = false;
    this.#taking = this.#take()
      .catch((error) => this.#link.log.error({ err: error, agenda: this.#agenda }, 'could not take work'))
      .finally(() => {
        this.#taking = undefined;
        this.#takeIfWanted();
      });
  }

  async #take(): Promise<void> {
    const { writer, fleet, queues } = this.#link;
    const replicas = Math.max(1, fleet.replicasOf(this.#agenda));
    const most = Math.min(this.#free, this.#agenda === 'run-executor' ? MAX_TAKE.turns : MAX_TAKE.chores);
    const taken = await writer.write<Taken>(['take', this.#agenda, most, replicas, this.#options.room?.() ?? false]);
    const { token = '', left, passedOver, sizes, members = [], versions, lost } = taken;
    for (const [place, member] of members.entries()) {
      const [lostAt, failures = 0] = lost?.[member] ?? [];
      const claim = new Claim(this.#agenda, member, token, lostAt, versions?.[place] || undefined);
      claim.bytes = sizes?.[place] ?? 0;
      const working = this.#work(claim, failures);
      this.#working.add(working);
      void working.then(() => this.#working.delete(working));
    }
    this.#hasPassedOver = !!passedOver;
    if (left === 0) return;
    // No commit rings for an agenda that is not empty, so what was left is this consumer's to pass on or come back to.
    if (replicas > 1) ring(queues, this.#agenda);
    if (replicas === 1 || members.length === most) this.#wanted = true;
  }

  async #work(claim: Claim, failures: number): Promise<void> {
    const { writer, log, fleet } = this.#link;
    const { agenda, member, token } = claim;
    let ending: [unfinished: boolean, failures?: number, delayMs?: number] = [false];
    this.claims.set(`${token} ${member}`, claim);
    try {
      await this.#options.work(claim);
    } catch (error) {
      ending = error instanceof ClaimLost ? [true] : [true, failures + 1, Math.ceil(backoffMs(failures, RETRY))];
      // Each kind of chore is a topic, and so are turns.
      const counts = ending[1] && this.#mayLog(member.slice(0, member.indexOf(' ') + 1), fleet.now());
      if (counts)
        log.error({ err: error, agenda, member, failures, ...counts }, 'work failed, and will be tried again');
    }
    this.claims.delete(`${token} ${member}`);
    if (!claim.released) writer.write(['release', agenda, member, token, ...ending]).catch(ignore);
    this.#vacancy.resolve();
    this.#wanted ||= this.#hasPassedOver;
    this.#takeIfWanted();
  }

  readonly #onRevoked = ({ agenda, member, token }: Extract<Notice, { type: 'revoked' }>): void => {
    if (agenda !== this.#agenda) return;
    const revoke = () => this.claims.get(`${token} ${member}`)?.abort(new ClaimLost());
    revoke();
    // The notice comes over another connection, and can overtake the reply that grants the claim.
    void this.#taking?.then(revoke);
  };

  readonly #verifyClaims = (): void => {
    for (const claim of this.claims.values()) {
      this.#link.read<string | null>('HGET', globalKeys.held(this.#agenda), claim.member).then((token) => {
        if (token !== claim.token && !claim.released) claim.abort(new ClaimLost());
      }, ignore);
    }
  };
}
