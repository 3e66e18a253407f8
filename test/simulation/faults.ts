import type { World } from './world.ts';

/** How likely each is at every chance it gets, before a seed skews it. */
const RATES = {
  crash: 0.008,
  freeze: 0.008,
  shutdown: 0.003,
  'late notice': 0.3,
  'lost job': 0.02,
  'doubled job': 0.02,
  'lost request': 0.03,
  'doubled request': 0.1,
  'lost reply': 0.03,
  'failed delivery': 0.1,
  'slow history': 0.03,
};
/** After so many the faults stop, and everything must come right. */
const MAX_FAULTS = 16;

export class Faults {
  readonly #world: World;
  readonly #rates: Record<string, number>;
  #left: number;

  constructor(world: World) {
    this.#world = world;
    this.#rates = world.random.skew(RATES);
    this.#left = world.random.int(0, MAX_FAULTS);
  }

  strikes(fault: string, victim: string, when = ''): boolean {
    const { random, trace, tally } = this.#world;
    if (this.#left === 0 || !random.chance(this.#rates[fault])) return false;
    this.#left--;
    tally(`fault: ${fault} ${when}`.trim());
    trace?.note('FAULT', `${fault}: ${victim} ${when}`);
    return true;
  }

  /** How many copies of a job or a request arrive. */
  copiesOf(what: 'job' | 'request', victim: string): number {
    if (this.strikes(`lost ${what}`, victim)) return 0;
    return this.strikes(`doubled ${what}`, victim) ? 2 : 1;
  }
}
