import { type Config, DAY_MS, type PeriodBudget } from '@brood/shared';
import { Checker } from './checks/checker.ts';
import { Clock } from './clock.ts';
import { Faults } from './faults.ts';
import { Fleet } from './fleet.ts';
import { ScriptedModel } from './model.ts';
import { Outside } from './outside.ts';
import { Random } from './random.ts';
import { Requests } from './requests.ts';
import { variantOf } from './settings.ts';
import { type Commit, Database } from './store/database.ts';
import { ID_PREFIX, Trace } from './trace.ts';

/** Some ten times what the longest program takes. */
const MAX_EVENTS = 100_000;

interface Options {
  traced?: boolean;
  /** Counts what happened, by name, across seeds. */
  counts?: Map<string, number>;
  onCommit?(db: Database, commit: Commit, claim, result): void;
  onBatch?(batch): void;
}

/** Everything that one seed decides. */
export class World {
  readonly config: Config;
  readonly random: Random;
  readonly trace: Trace | undefined;
  readonly faults: Faults;
  readonly model: ScriptedModel;
  readonly checker: Checker;
  readonly clock = new Clock();
  readonly fleet = new Fleet(this);
  readonly db = new Database(this.fleet);
  readonly requests = new Requests(this);
  readonly outside: Outside;
  /** The principal's cap, which in some seeds is raised under way. */
  cap: PeriodBudget | undefined;
  /** The first thing that went wrong. */
  failure: Error | undefined;
  readonly #options: Options;
  /** How often a hop is slow. */
  readonly #lag: number;
  #ids = 0;
  #texts = 0;

  constructor(seed: number, config: Config, options: Options) {
    this.config = config;
    this.random = new Random(seed);
    this.trace = options.traced ? new Trace(this.clock) : undefined;
    this.faults = new Faults(this);
    this.model = new ScriptedModel(this);
    this.checker = new Checker(this);
    this.outside = new Outside(this);
    this.#options = options;
    this.#lag = this.random.pick([0.01, 0.1, 0.3]);
    if (this.random.chance(0.25)) this.#capPrincipal();
  }

  #capPrincipal(): void {
    const { random, clock } = this;
    const capOf = random.pick([
      (tokens) => ({ tokens, per: 'day' }),
      (tokens) => ({ usd: tokens / 1e6, per: 'month' }),
    ]);
    const tokens = random.pick([15_000, 40_000]);
    this.cap = capOf(tokens);
    // The clock begins with January, so this puts a period's end in the thick of things.
    if (random.chance(0.3)) clock.now += 31 * DAY_MS - Math.floor(random.spread(10, 2000));
    if (random.chance(0.3)) clock.after(random.spread(10, 2000), () => (this.cap = capOf(2 * tokens)));
  }

  readonly newId = (): string => ID_PREFIX + String(++this.#ids).padStart(12, '0');

  /** No two tasks or messages are alike, so each can be followed. */
  readonly newText = (kind: string): string => `${kind}-${++this.#texts}`;

  readonly fail = (error: unknown): void => {
    this.failure ??= error instanceof Error ? error : new Error(JSON.stringify(error));
  };

  readonly tally = (name: string): void => {
    const { counts } = this.#options;
    counts?.set(name, (counts.get(name) ?? 0) + 1);
  };

  latencyMs(): number {
    return this.random.chance(this.#lag) ? this.random.spread(2, 100) : 2 * this.random.next();
  }

  commit(by: string, commit: Commit, claim) {
    const result = this.db.commit(commit, claim);
    this.tally(result.conflict ? `commit refused: ${result.conflict}` : 'commit');
    this.trace?.commit(by, commit, claim, result.conflict);
    this.#options.onCommit?.(this.db, commit, claim, result);
    if (!result.conflict) this.checker.onCommit(commit);
    return result;
  }

  writeHistory(by: string, epoch: number, batch): boolean {
    const isWritten = this.db.history.write(epoch, batch);
    this.tally(isWritten ? 'batch' : 'batch refused');
    this.trace?.note(by, isWritten ? 'writes a batch' : 'is refused a batch');
    if (isWritten) this.#options.onBatch?.(batch);
    return isWritten;
  }

  checkIfAtRest(): void {
    if (this.db.agendas.isIdle && this.requests.isIdle) this.checker.atRest();
  }

  /** Runs until nothing is left to happen, which is after the last record has moved to the history database. */
  async run(): Promise<void> {
    this.fleet.start();
    this.outside.start();
    for (let events = 0; !this.failure && (await this.clock.step()); events++) {
      if (events > MAX_EVENTS) throw new Error(`progress: still busy after ${MAX_EVENTS} events`);
    }
    if (!this.failure) this.checker.atEnd();
  }
}

/** Runs one seed. It takes over this process's timers meanwhile, so seeds run one at a time. */
export async function simulate(seed: number, options: Options = {}): Promise<{ failure?: Error; trace?: string }> {
  const { config, client } = await variantOf(seed);
  const world = new World(seed, config, options);
  client.sdk = world.model;
  process.on('unhandledRejection', world.fail);
  const uninstall = world.clock.install(world.random);
  await world.run().catch(world.fail);
  uninstall();
  // Node reports unhandled rejections only once it gets back to its event loop.
  await new Promise(setImmediate);
  process.off('unhandledRejection', world.fail);
  return { failure: world.failure, trace: world.trace?.toString() };
}
