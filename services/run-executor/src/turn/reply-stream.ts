import { type Run, replyIdOf, type StreamedText } from '@brood/shared';
import { continued, withoutThinking } from './reply-text.ts';
import type { Turn } from './turn.ts';

/** Often enough to look live. */
const FLUSH_MS = 40;

/**
 * A reply's text as it streams in, passed on to whoever watches. One who joins late is sent all of it so far.
 * It is also left on the turn's claim, for whoever ends the turn before the reply is committed.
 */
export class ReplyStream {
  text = '';
  readonly #turn: Turn;
  /** As it was when the reply began. */
  readonly #run: Run;
  readonly #model: string;
  #sent = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(turn: Turn, model: string) {
    this.#turn = turn;
    this.#run = turn.run;
    this.#model = model;
  }

  readonly #streamed = (): StreamedText => {
    const { state } = this.#run;
    const text = withoutThinking(this.text);
    const unfinished = state.status === 'running' ? state.turn.faults?.unfinished : undefined;
    const answer = unfinished === undefined ? undefined : continued(unfinished, text);
    const skipped = this.text.slice(0, this.text.lastIndexOf(text)) || undefined;
    return { replyId: replyIdOf(state), model: this.#model, text, skipped, answer };
  };

  readonly add = (delta: string): void => {
    this.text += delta;
    // An earlier attempt's text is kept until this one has some.
    this.#turn.claim.streamed = this.#streamed;
    this.#flushSoon();
  };

  /** Text that nobody watches is left where it is held, until the reply ends or somebody asks for it. */
  readonly hold = (release: () => Promise<void>): void => {
    this.#turn.claim.releaseText = release;
    this.#flushSoon();
  };

  #flushSoon(): void {
    if (this.#timer || !this.#turn.store.events.isWatched(this.#run)) return;
    this.#timer = setTimeout(async () => {
      this.#timer = undefined;
      await this.#turn.claim.releaseText?.();
      this.#send();
    }, FLUSH_MS);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#turn.claim.releaseText = undefined;
    this.#send();
  }

  #send(): void {
    if (this.#sent === this.text.length || !this.#turn.store.events.isWatched(this.#run)) return;
    this.#turn.store.events.emitText(this.#run, {
      type: 'delta',
      text: this.text.slice(this.#sent),
      offset: this.#sent,
    });
    this.#sent = this.text.length;
  }
}
