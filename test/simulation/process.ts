import { Change, periodAccount } from '@brood/shared';
import { bringBack, ClaimLost, needsHistory } from '@brood/store';
import { Consumer } from './store/consumer.ts';
import { commitOf } from './store/database.ts';
import { movesOf } from './store/moves.ts';
import { readersOf } from './store/reading.ts';
import type { World } from './world.ts';

const nothing = () => {};
const METRICS = { counter: () => ({ inc: nothing }), gauge: nothing };
const CALLS = { modelCall: nothing, toolCall: nothing };
/** How far a process's idea of the store's time may be off. */
export const MAX_SKEW_MS = 2;
/** It does not exist, and nothing is written there. */
export const NOWHERE = '/nonexistent/brood-simulation';

/** One replica of a service: the production code, given a `Store` whose every round trip the clock decides. */
export class Process {
  readonly world: World;
  readonly name: string;
  readonly consumers: Consumer[] = [];
  /** How it answers requests to admission, while it does. */
  answer: ((command: object) => Promise<object>) | undefined;
  isDead = false;
  /** The others have taken it for dead. */
  isEvicted = false;
  /** What is held up, in either direction, while it is frozen or cut off. */
  #held: (() => void)[] | undefined;
  /** Reads that are asked for together see one snapshot, as they do in Redis. */
  #reads: { look: () => unknown; resolve: (value: unknown) => void }[] = [];

  #departuresSeen = 0;

  constructor(world: World, name: string) {
    this.world = world;
    this.name = name;
  }

  get isFrozen(): boolean {
    return this.#held !== undefined;
  }

  freeze(): void {
    this.#held = [];
  }

  thaw(): void {
    const held = this.#held;
    this.#held = undefined;
    this.isEvicted &&= this.isDead;
    for (const act of held) this.#travel(act);
  }

  #travel(act: () => void, ms = this.world.latencyMs()): void {
    this.world.clock.after(ms, () => (this.#held ? this.#held.push(act) : act()));
  }

  /** What a process has sent still arrives after its death. */
  send(act: () => void): void {
    if (!this.isDead) this.#travel(act);
  }

  receive(act: () => void, ms?: number): void {
    this.#travel(() => this.isDead || act(), ms);
  }

  roundTrip<T>(act: () => T): Promise<T> {
    return new Promise((resolve) =>
      this.send(() => {
        const reply = act();
        this.receive(() => resolve(reply));
      }),
    );
  }

  readonly #read = (look) =>
    new Promise((resolve) => {
      if (this.#reads.push({ look, resolve }) > 1) return;
      this.world.clock.after(0, () => {
        const reads = this.#reads;
        this.#reads = [];
        this.roundTrip(() => reads.map(({ look }) => look())).then((replies) => {
          for (const [place, { resolve }] of reads.entries()) resolve(replies[place]);
        });
      });
    });

  /** A query of the history database, which is sometimes very slow. */
  readonly #query = async (look) => {
    const { faults, clock, random } = this.world;
    if (faults.strikes('slow history', this.name))
      await new Promise((resolve) => clock.after(random.spread(100, 5000), resolve));
    return this.roundTrip(look);
  };

  #history() {
    const { world } = this;
    return {
      read: (ask) => this.#query(() => ask(world.db.history.reader)),
      beginEpoch: () => this.#query(() => ++world.db.history.epoch),
      write: (epoch, batch) => {
        world.fleet.endanger(this, 'before a batch');
        return this.#query(() => world.writeHistory(this.name, epoch, batch));
      },
    };
  }

  async #commit(change: Change, claim) {
    const { world } = this;
    const commit = commitOf(change);
    world.fleet.endanger(this, 'before a commit');
    const result = await this.roundTrip(() => {
      const result = world.commit(this.name, commit, claim);
      world.fleet.endanger(this, 'after a commit');
      return { ...result, departures: world.db.moves.departures };
    });
    this.#departuresSeen = result.departures;
    if (claim && !result.conflict)
      claim.released ||= commit.effects.some(({ type, run }) => type === 'deschedule' && run.id === claim.member);
    return result;
  }

  /** A refusal stops all calls for a while. The rate at which they then go is not modelled. */
  #providers() {
    const { db, clock, random } = this.world;
    const updateThrottle = () =>
      this.roundTrip(() => db.providers.holdUp((release) => clock.after(random.spread(1, 3000), release)));
    const acquire = async () => (db.providers.isHeldUp ? this.roundTrip(nothing) : { delayMs: 0, release: nothing });
    return { throttleOf: nothing, updateThrottle, acquire, adoptSettings: nothing };
  }

  #store() {
    const { world } = this;
    const { config, clock } = world;
    const skewMs = world.random.int(-MAX_SKEW_MS, MAX_SKEW_MS);
    const now = () => Math.floor(clock.now) + skewMs;
    const change = () => new Change(config, now(), world.newId, this.#departuresSeen);
    const commit = async (draft, claim) =>
      needsHistory(draft) && !(await bringBack(store, draft)) ? { conflict: 'record' } : this.#commit(draft, claim);
    const consume = async (agenda, options) => {
      this.consumers.push(new Consumer(this, agenda, options));
      return this.consumers.at(-1);
    };
    const readers = readersOf(world.db, this.#read, this.#query);
    const store = {
      ...readers,
      history: this.#history(),
      moves: movesOf(
        world.db,
        this.#read,
        () => clock.now,
        () => !world.random.chance(0.05),
      ),
      config,
      now,
      change,
      commit,
      transact: async (decide, claim) => {
        for (;;) {
          const draft = change();
          const value = await decide(draft);
          const { conflict } = draft.isEmpty ? {} : await commit(draft, claim);
          if (!conflict) return value;
          if (conflict === 'claim') throw new ClaimLost();
        }
      },
      consume,
      handleWorkItems: (service, slots, handlers) => {
        const work = (claim) => {
          const [kind, id] = claim.member.split(' ');
          return handlers[kind](id, claim);
        };
        return consume(service, { slots, work });
      },
      admission: {
        ask: (command, options) => world.requests.ask(this, command, options),
        serve: (answer) => {
          this.answer = answer;
          return async () => {
            this.answer = undefined;
          };
        },
      },
      queues: {
        workPublic: () => nothing,
        public: () => ({
          add: async (_name, payload) => {
            if (!(await this.roundTrip(() => world.outside.take(payload)))) throw new Error('the queue is down');
          },
        }),
      },
      // Redis has room, nobody watches, and no token is revoked.
      fleet: {
        memory: { isFull: false },
        on: nothing,
        off: nothing,
        get depths() {
          return Object.fromEntries(world.db.agendas.byName.entries().map(([name, { ready }]) => [name, ready.size]));
        },
      },
      // A reply comes whole, so none is ever half streamed.
      streamed: { of: async () => new Map(), keep: async () => {} },
      // No program attaches a file or makes a schedule.
      media: { put: nothing, share: nothing, sweep: nothing, remove: nothing },
      schedules: { consumeTicks: () => nothing },
      // A session is deleted as an erasure begins, and the erasure's later steps are left out.
      erasures: { find: nothing },
      erased: { folders: { handleRequests: async () => {}, onRequest: () => nothing } },
      events: { isWatched: () => false },
      // Every process has the same configuration, and no folder.
      needs: { require: async () => {}, hasAll: () => true },
      folders: { of: () => [], locate: nothing },
      principals: { isRevoked: async () => false, refuseIfRevoked: async () => {} },
      budgets: {
        ...readers.budgets,
        accountOf: async (id) => world.cap && periodAccount(id, world.cap, now()),
      },
      providers: this.#providers(),
    };
    return store;
  }

  /** What its service is started with. No fault here excuses a logged error. */
  context() {
    const { config, fail } = this.world;
    const log = { debug: nothing, info: nothing, warn: nothing, error: (fields) => fail(fields.err ?? fields) };
    const store = this.#store();
    return {
      config,
      store,
      log,
      metrics: METRICS,
      calls: CALLS,
      dataDir: NOWHERE,
      checkpointsDir: NOWHERE,
      secretPaths: [],
      gatewayUrl: 'http://gateway',
    };
  }
}
