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
