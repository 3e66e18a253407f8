/** A timer with almost no time left must not spin while a wait holds it there. */
const MIN_RECHECK_MS = 20;

/** Adds up the time in which at least one of some waits went on, so that time limits can leave it out. */
export class WaitClock {
  readonly #now: () => number;
  #waits = 0;
  #since = 0;
  #earlierMs = 0;

  constructor(now = () => performance.now()) {
    this.#now = now;
  }

  get waitedMs(): number {
    return this.#earlierMs + (this.#waits > 0 ? this.#now() - this.#since : 0);
  }

  async during<T>(wait: Promise<T>): Promise<T> {
    if (this.#waits++ === 0) this.#since = this.#now();
    try {
      return await wait;
    } finally {
      if (--this.#waits === 0) this.#earlierMs += this.#now() - this.#since;
    }
  }

  /** Calls `act` once this much time has passed outside of waits. Returns the function that cancels that. */
  after(ms: number, act: () => void): () => void {
    let madeUpMs = this.waitedMs;
    const check = () => {
      const owedMs = this.waitedMs - madeUpMs;
      if (owedMs <= 0 && this.#waits === 0) return act();
      madeUpMs += owedMs;
      timer = setTimeout(check, Math.max(owedMs, MIN_RECHECK_MS));
    };
    let timer = setTimeout(check, ms);
    return () => clearTimeout(timer);
  }
}
