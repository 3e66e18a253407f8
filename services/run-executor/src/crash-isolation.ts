// A crash loses every run in the process, and says nothing about which one caused it. So runs that keep losing their
// executor run in ever smaller groups, and the last attempts before `crash_loop` are made alone.
import { setTimeout as sleep } from 'node:timers/promises';
import { Semaphore } from '@brood/shared';
import { type Claim, ClaimLost, type Store } from '@brood/store';

/** How many such runs may run together, by the takeovers that each has had. The first two say nothing about a run. */
const GROUP_SIZES = [0, 0, 256, 64, 16, 4];
const CAPACITY = 256;
/** Lets whatever has just started beside a last attempt crash first. */
const SETTLE_MS = 1000;
const CHECK_MS = 200;
/** Longer than most model calls. A step that takes hours must not hold up the others for as long. */
const MAX_TRIAL_MS = 120_000;

export class CrashIsolation {
  readonly #store: Store;
  readonly #trials = new Semaphore(CAPACITY);
  #alone: Claim | undefined;

  constructor(store: Store) {
    this.#store = store;
  }

  /** A run is making one of its last attempts, so the executor takes no other. */
  get isExclusive(): boolean {
    return this.#alone !== undefined;
  }

  /** Holds back the turn of such a run until there is room for it. While it waits, no crash is counted against it. */
  async run(claim: Claim, takeTurn: () => Promise<void>): Promise<void> {
    const groupSize = claim.lostAt === undefined ? 0 : (GROUP_SIZES[await this.#takeovers(claim)] ?? 1);
    if (groupSize === 0) return takeTurn();
    const release = await this.#trials.acquire(CAPACITY / groupSize);
    const turnEnded = new AbortController();
    if (groupSize === 1) this.#alone = claim;
    const endTrial = () => {
      if (this.#alone === claim) this.#alone = undefined;
      release();
    };
    try {
      if (groupSize === 1 && !claim.signal.aborted) await sleep(SETTLE_MS);
      // Cancelled meanwhile, or left to another executor.
      if (claim.signal.aborted) throw new ClaimLost();
      const timeUp = AbortSignal.timeout(MAX_TRIAL_MS);
      void this.#untilStepEnds(claim, () => timeUp.aborted || turnEnded.signal.aborted).then(endTrial);
      await takeTurn();
    } finally {
      turnEnded.abort();
      endTrial();
    }
  }

  /** A finished step sets the count back to 0. */
  async #untilStepEnds(claim: Claim, isOver: () => boolean): Promise<void> {
    do await sleep(CHECK_MS);
    while (!isOver() && (await this.#takeovers(claim).catch(() => 0)) > 0);
  }

  async #takeovers({ member }: Claim): Promise<number> {
    const state = (await this.#store.records.summaries([member]))[0]?.state;
    return state?.status === 'running' ? state.takeovers : 0;
  }
}
