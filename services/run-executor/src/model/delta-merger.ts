import { DeltaPattern } from './delta-pattern.ts';

const END_OF_EVENT = /\n\r?\n/g;
/** A longer event is passed on as it comes, so that no text is searched again and again. */
const MAX_REST_CHARS = 64 * 1024;
/** Keeps a merged event far below the size that the SDK refuses. */
const MAX_HELD_CHARS = 256 * 1024;
/** After so many patterns in a row that matched nothing, a server's events are taken to be all different. */
const MAX_USELESS_PATTERNS = 16;

/**
 * Joins consecutive server-sent events that each add a few characters into one, because the SDK's cost is for each
 * event. They are held until another kind of event comes or `release` is called. The text is bytes read as Latin-1, so
 * a chunk may end inside a character.
 */
export class DeltaMerger {
  /** Whether the reply has had a delta. */
  hasDeltas = false;
  /** The start of an event whose end has yet to come. */
  #rest = '';
  #isInLongEvent = false;
  #pattern: DeltaPattern | undefined;
  #uselessPatterns = 0;
  /** The last of the events that are held, and for each of its fields the pieces of them all. */
  #held: { last: string; count: number; pieces: string[] } = { last: '', count: 0, pieces: [] };

  /** Takes the next part of the stream, and returns what is not held. */
  add(chunk: string): string {
    const text = this.#rest + chunk;
    let passed = '';
    let at = this.#hold(text, 0);
    for (END_OF_EVENT.lastIndex = at; END_OF_EVENT.test(text); END_OF_EVENT.lastIndex = at) {
      const event = text.slice(at, END_OF_EVENT.lastIndex);
      passed += this.release();
      this.#learnFrom(event);
      const end = this.#hold(text, at);
      if (end === at) passed += event;
      at = Math.max(end, at + event.length);
    }
    this.#rest = text.slice(at);
    if (this.#rest.length > MAX_REST_CHARS) {
      this.#isInLongEvent = true;
      return passed + this.end();
    }
    return (this.#held.pieces[0]?.length ?? 0) > MAX_HELD_CHARS ? passed + this.release() : passed;
  }

  /** The events that are held, as one. */
  release(): string {
    const { last, count, pieces } = this.#held;
    if (count === 0 || !this.#pattern) return '';
    this.#held = { last: '', count: 0, pieces: [] };
    return count === 1 ? last : this.#pattern.withPieces(last, pieces);
  }

  /** All that has not been passed on. */
  end(): string {
    const all = this.release() + this.#rest;
    this.#rest = '';
    this.#pattern = undefined;
    return all;
  }

  /** Holds the events from this place on that fit the pattern, and returns where they end. */
  #hold(text: string, from: number): number {
    const found = this.#pattern?.matchAll(text, from);
    if (!found) return from;
    const { count, pieces } = this.#held;
    for (const [field, piece] of found.pieces.entries()) pieces[field] = (pieces[field] ?? '') + piece;
    this.#held = { last: found.last, count: count + found.count, pieces };
    this.hasDeltas = true;
    if (this.#held.count > 1) this.#uselessPatterns = 0;
    return found.end;
  }

  #learnFrom(event: string): void {
    const isWorthIt = !this.#isInLongEvent && this.#uselessPatterns < MAX_USELESS_PATTERNS;
    this.#isInLongEvent = false;
    this.#pattern = isWorthIt ? DeltaPattern.of(event) : undefined;
    if (this.#pattern) this.#uselessPatterns++;
  }
}
