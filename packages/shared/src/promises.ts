/** A `catch` handler that turns the given error codes into `undefined`. */
export const ignoring =
  (...codes: string[]) =>
  (error: { code?: string }): undefined => {
    if (!codes.includes(error.code ?? '')) throw error;
  };

/** Runs the jobs that have the same key one after another, whether or not they succeed. */
export class OneAtATime {
  readonly #last = new Map<string, Promise<unknown>>();

  run<T>(key: string, job: () => Promise<T>): Promise<T> {
    const mine = (this.#last.get(key) ?? Promise.resolve()).then(job, job);
    this.#last.set(key, mine);
    return mine.finally(() => this.#last.get(key) === mine && this.#last.delete(key));
  }
}

/** Stops waiting, with the signal's reason, for work that cannot itself be aborted. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** Shares out a capacity, such as bytes, in the order in which it is asked for. Whoever asks for more than all of it gets all of it. */
export class Semaphore {
  readonly #capacity: number;
  readonly #waiting = new Set<{ amount: number; grant(): void }>();
  #used = 0;

  constructor(capacity: number) {
    this.#capacity = Math.floor(capacity);
  }

  get isIdle(): boolean {
    return this.#used === 0;
  }

  /** Resolves to the function that gives the amount back. Calling that again does nothing. */
  async acquire(wanted = 1): Promise<() => void> {
    let amount = Math.min(wanted, this.#capacity);
    await new Promise<void>((grant) => {
      this.#waiting.add({ amount, grant });
      this.#grant();
    });
    return () => {
      this.#used -= amount;
      amount = 0;
      this.#grant();
    };
  }

  async run<T>(job: () => Promise<T>): Promise<T> {
    const release = await this.acquire();
    return job().finally(release);
  }

  #grant(): void {
    for (const waiter of this.#waiting) {
      if (this.#used + waiter.amount > this.#capacity) return;
      this.#used += waiter.amount;
      this.#waiting.delete(waiter);
      waiter.grant();
    }
  }
}
