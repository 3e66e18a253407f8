/** The runs that wait for the one model. Their order is left to the agenda's takers. */
export class ProviderQueue {
  /** To whether the run has been woken. */
  readonly waiting = new Map<string, boolean>();
  isHeldUp = false;
  readonly #wake: (runId: string) => void;

  constructor(wake: (runId: string) => void) {
    this.#wake = wake;
  }

  isQueued(runId: string): boolean {
    return this.isHeldUp && this.waiting.get(runId) === false;
  }

  join(runId: string): void {
    this.waiting.set(runId, !this.isHeldUp);
    if (!this.isHeldUp) this.#wake(runId);
  }

  leave(runId: string): void {
    this.waiting.delete(runId);
  }

  /** `later` is given the function that ends it. */
  holdUp(later: (release: () => void) => void): void {
    if (this.isHeldUp) return;
    this.isHeldUp = true;
    later(() => {
      this.isHeldUp = false;
      for (const [runId, isWoken] of this.waiting) if (!isWoken) this.join(runId);
    });
  }
}
