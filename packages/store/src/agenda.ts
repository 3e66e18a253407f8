import { backoffMs, type Contention, logLimiter, PassOn } from '@brood/shared';
import type { Worker } from 'bullmq';
import { Claim, ClaimLost, type RunVersions } from './claim.ts';
import type { StoreContext } from './context.ts';
import { type AgendaName, globalKeys } from './keys.ts';
import { type Needs, queueOf } from './needs.ts';
import type { Queues } from './queues.ts';
import { ignore, type Notice } from './signals.ts';

/**
 * Small takes keep the stages of a busy executor overlapping, and its backlog in Redis instead of on the heap.
 * Work items must keep up with those turns, and there are several for each.
 */
const MAX_TAKE = { turns: 32, turnsWhenShared: 4, workItems: 256 };
const RETRY = { minDelayMs: 1000, maxDelayMs: 30_000 };

interface Taken {
  token?: string;
  left: number;
  /** Large turns that there was no room for. */
  passedOver?: number;
  /** There may be more of what was passed on. */
  hasMore?: boolean;
  claims?: {
    member: string;
    score: string;
    bytes: number;
    principalId?: string;
    versions?: RunVersions;
    lostAt?: number;
    failures?: number;
  }[];
}

/** How many `bytes` there are for the turns that are `above` a size. */
export type MemoryBudget = Record<'above' | 'bytes', number>;

export interface ConsumerOptions {
  /** How many members it works on at once. */
  slots: number;
  /** For turns: so many more, when it is full, of principals that have few here and few unfinished runs. */
  spareSlots?: number;
  contention?: Contention;
  /** For turns. While it gives nothing, none is taken. */
  room?(): MemoryBudget | undefined;
  /** If this throws, the member is tried again, later each time. `PassOn` leaves it to another process. */
  work(claim: Claim): Promise<void>;
}

/** Tells a service that its agenda has work. The job may be doubled, lost or refused, since every heartbeat looks too. */
export function notifyService(queues: Queues, agenda: AgendaName): void {
  queues.internal(agenda).add('look', {}).catch(ignore);
}

/** Works through one agenda: takes from it when it is notified, when a slot comes free, and at each heartbeat. */
export class Consumer {
  /** By `token member`. */
  readonly claims = new Map<string, Claim>();
  readonly #context: StoreContext;
  readonly #needs: Needs;
  readonly #agenda: AgendaName;
  readonly #options: ConsumerOptions;
  readonly #mayLog = logLimiter();
  readonly #working = new Set<Promise<void>>();
  readonly #inSpareSlots = new Set<Claim>();
  readonly #worker: Worker;
  #taking: Promise<void> | undefined;
  #mayHaveWork = false;
  /** Turns wait for the memory or the slot that any turn's end may free. */
  #hasPassedOver = false;
  #stopping = false;
  #slotFreed = Promise.withResolvers<void>();

  constructor(context: StoreContext, needs: Needs, agenda: AgendaName, options: ConsumerOptions) {
    this.#context = context;
    this.#needs = needs;
    this.#agenda = agenda;
    this.#options = options;
    this.#worker = context.queues.workInternal(agenda, () => this.#onNotified(), 1);
    context.fleet.ownServices.set(agenda, this.claims);
    context.fleet.on('tick', this.#onTick).on('rejoined', this.#verifyClaims);
    context.signals.on('revoked', this.#onRevoked).on('gap', this.#verifyClaims).on('passedOn', this.#onPassedOn);
    context.signals.on('lightTurn', this.#onLightTurn);
  }

  /** Takes no more, and resolves when the work in progress has ended. */
  async stop(): Promise<void> {
    const { fleet, signals } = this.#context;
    this.#stopping = true;
    this.#slotFreed.resolve();
    fleet.ownServices.delete(this.#agenda);
    await Promise.all([this.#worker.close(true), this.#taking]);
    await Promise.all(this.#working);
    fleet.off('tick', this.#onTick).off('rejoined', this.#verifyClaims);
    signals.off('revoked', this.#onRevoked).off('gap', this.#verifyClaims).off('passedOn', this.#onPassedOn);
    signals.off('lightTurn', this.#onLightTurn);
  }

  /** Once it is full, those of its spare slots. */
  get #freeSlots(): number {
    const { slots, spareSlots = 0, room } = this.#options;
    if (room && !room()) return 0;
    return this.#isFull ? spareSlots - this.#inSpareSlots.size : slots - this.claims.size + this.#inSpareSlots.size;
  }

  get #isFull(): boolean {
    return this.claims.size - this.#inSpareSlots.size >= this.#options.slots;
  }

  get #maxTake(): number {
    if (this.#agenda !== 'run-executor') return MAX_TAKE.workItems;
    return this.#options.contention?.isShared ? MAX_TAKE.turnsWhenShared : MAX_TAKE.turns;
  }

  /** Those that hold too many slots here to get a spare one. */
  #heavyPrincipals(): Record<string, true> {
    const held = Map.groupBy(this.claims.values(), ({ principalId }) => principalId);
    const heavy = held.entries().filter(([id, { length }]) => id && length >= (this.#options.spareSlots ?? 0));
    return Object.fromEntries(heavy.map(([id]) => [id, true]));
  }

  /** Tells whoever takes this session's next turn how large it is. */
  setBytes({ member }: Claim, bytes: number): void {
    this.#context.writer.write(['setBytes', member, bytes]).catch(ignore);
  }

  /** Takes from the agenda, if it has room to. */
  offer(): boolean {
    this.#look();
    return this.#freeSlots > 0 && !this.#isFull && !this.#stopping;
  }

  async #onNotified(): Promise<void> {
    if (this.offer()) return;
    // Leaves the job to another replica, and takes no other until a slot is free.
    notifyService(this.#context.queues, this.#agenda);
    this.#slotFreed = Promise.withResolvers();
    if (!this.#stopping) await this.#slotFreed.promise;
  }

  readonly #onTick = (): void => {
    if (this.#context.fleet.depths[this.#agenda] || this.#ownQueues()) this.#look();
  };

  readonly #onLightTurn = (): void => {
    if (this.#isFull && this.#options.spareSlots) this.#look();
  };

  readonly #onPassedOn = ({ agenda, queue }: Extract<Notice, { type: 'passedOn' }>): void => {
    if (agenda === this.#agenda && this.#needs.takesFrom(agenda, queue)) this.#look();
  };

  /** The queues of work that has been passed on, and that is for this process. */
  #ownQueues(): string[] | false {
    const counts = this.#context.fleet.passedOn[this.#agenda];
    if (!counts) return false;
    const queues = Object.keys(counts).filter((queue) => this.#needs.takesFrom(this.#agenda, queue));
    return queues.length > 0 && queues;
  }

  #look(): void {
    this.#mayHaveWork = true;
    this.#takeIfPossible();
  }

  #takeIfPossible(): void {
    if (!this.#mayHaveWork || this.#taking || this.#stopping || this.#freeSlots <= 0) return;
    this.#mayHaveWork = false;
    this.#taking = this.#take()
      .catch((error) => this.#context.log.error({ err: error, agenda: this.#agenda }, 'could not take work'))
      .finally(() => {
        this.#taking = undefined;
        this.#takeIfPossible();
      });
  }

  async #take(): Promise<void> {
    const { writer, fleet, queues } = this.#context;
    const replicas = Math.max(1, fleet.replicasOf(this.#agenda));
    const heavy = this.#isFull && this.#heavyPrincipals();
    const most = Math.min(this.#freeSlots, this.#maxTake);
    const room = this.#options.room?.() ?? false;
    const taken = await writer.write<Taken>([
      'take',
      this.#agenda,
      most,
      replicas,
      room,
      !heavy && this.#ownQueues(),
      heavy,
    ]);
    const { token = '', left, passedOver, hasMore = false, claims = [] } = taken;
    for (const { member, score, bytes, principalId, versions, lostAt, failures = 0 } of claims) {
      const claim = new Claim(this.#agenda, member, token, lostAt, versions);
      claim.bytes = bytes;
      claim.principalId = principalId;
      if (heavy) this.#inSpareSlots.add(claim);
      const working = this.#work(claim, score, failures);
      this.#working.add(working);
      void working.then(() => this.#working.delete(working));
    }
    if (heavy) {
      // Whatever is left is for the next slot that comes free.
      this.#mayHaveWork ||= claims.length === most;
      this.#hasPassedOver = true;
      return;
    }
    this.#hasPassedOver = !!passedOver;
    this.#mayHaveWork ||= hasMore;
    if (left === 0) return;
    // No commit notifies for an agenda that is not empty, so this consumer does, or comes back for the rest itself.
    if (replicas > 1) notifyService(queues, this.#agenda);
    if (replicas === 1 || claims.length === most) this.#mayHaveWork = true;
  }

  async #work(claim: Claim, score: string, failures: number): Promise<void> {
    const { writer, log, fleet } = this.#context;
    const { agenda, member, token } = claim;
    let ending: [unfinished: boolean, failures?: number, delayMs?: number] = [false];
    let queue: string | undefined;
    this.claims.set(`${token} ${member}`, claim);
    try {
      await this.#options.work(claim);
    } catch (error) {
      if (error instanceof PassOn) queue = queueOf(error);
      ending =
        error instanceof ClaimLost || queue ? [true] : [true, failures + 1, Math.ceil(backoffMs(failures, RETRY))];
      // The log is limited apart for each kind of work item, and for turns.
      const counts = ending[1] && this.#mayLog(member.slice(0, member.indexOf(' ') + 1), fleet.now());
      if (counts)
        log.error({ err: error, agenda, member, failures, ...counts }, 'work failed, and will be tried again');
    }
    this.claims.delete(`${token} ${member}`);
    this.#inSpareSlots.delete(claim);
    if (queue) writer.write(['pass', agenda, member, token, queue, score, claim.lostAt ?? false]).catch(ignore);
    else if (!claim.released) writer.writeWithNextBatch(['release', agenda, member, token, ...ending]).catch(ignore);
    this.#slotFreed.resolve();
    this.#mayHaveWork ||= this.#hasPassedOver;
    this.#takeIfPossible();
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
      this.#context.read<string | null>('HGET', globalKeys.held(this.#agenda), claim.member).then((token) => {
        if (token !== claim.token && !claim.released) claim.abort(new ClaimLost());
      }, ignore);
    }
  };
}
