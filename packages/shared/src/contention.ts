/** How long a process goes on using small batches after it has seen a second principal. */
const REMEMBER_MS = 15_000;

/**
 * Whether a process has lately worked for more than one principal. Alone, a principal gets large batches, which are
 * fastest. Otherwise batches are small, since each step of another's run waits for a whole batch.
 */
export class Contention {
  #last: { principalId: string; at: number } | undefined;
  #until = Number.NEGATIVE_INFINITY;

  note(principalId: string): void {
    const at = performance.now();
    if (this.#last && this.#last.principalId !== principalId && at - this.#last.at < REMEMBER_MS)
      this.#until = at + REMEMBER_MS;
    this.#last = { principalId, at };
  }

  get isShared(): boolean {
    return performance.now() < this.#until;
  }
}
