import { type Run, replyIdOf, type StreamedText } from '@brood/shared';
import type { Claim, Store } from '@brood/store';

/** Often enough to look live. */
const FLUSH_MS = 40;

/**
 * A reply's text as it streams in, passed on to whoever watches. One who joins late is sent all of it so far.
 * It is also left on the turn's claim, for whoever ends the turn before the reply is committed.
 */
export class Deltas {
  readonly #store: Store;
  readonly #run: Run;
  readonly #claim: Claim | undefined;
  readonly #streamed: StreamedText;
  #sent = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(store: Store, run: Run, claim?: Claim, model = '') {
    this.#store = store;
    this.#run = run;
    this.#claim = claim;
    this.#streamed = { replyId: replyIdOf(run.state), model, text: '' };
  }

  get text(): string {
    return this.#streamed.text;
  }

  readonly add = (delta: string): void => {
    this.#streamed.text += delta;
    // Until now, the text of an earlier attempt has stood.
    if (this.#claim) this.#claim.streamed = this.#streamed;
    if (!this.#timer && this.#store.events.isWatched(this.#run)) this.#timer = setTimeout(() => this.flush(), FLUSH_MS);
  };

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#sent === this.text.length || !this.#store.events.isWatched(this.#run)) return;
    this.#store.events.emitDelta(this.#run, this.text.slice(this.#sent), this.#sent);
    this.#sent = this.text.length;
  }
}
