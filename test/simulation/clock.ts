import { syncBuiltinESMExports } from 'node:module';
import timers from 'node:timers/promises';
import type { Random } from './random.ts';

export const EPOCH = Date.UTC(2024, 0, 1);

interface Event {
  at: number;
  /** Absent once it is cancelled. */
  act?: () => void;
}

/** Called from a microtask, this resolves only when no other is left. */
const settle = () => new Promise((resolve) => process.nextTick(resolve));

/** Virtual time: one event happens, all the code that it wakes runs as far as it can, and then the next one happens. */
export class Clock {
  now = EPOCH;
  /** The next is last. */
  readonly #events: Event[] = [];

  after(ms: number, act: () => void): Event {
    const event = { at: this.now + Math.max(0, ms), act };
    this.#events.splice(this.#events.findLastIndex(({ at }) => at > event.at) + 1, 0, event);
    return event;
  }

  /** Returns false when nothing is left to happen. */
  async step(): Promise<boolean> {
    await settle();
    let event = this.#events.pop();
    while (event && !event.act) event = this.#events.pop();
    if (!event) return false;
    this.now = event.at;
    event.act();
    return true;
  }

  #sleep(ms: number, value: unknown, { signal }: { signal?: AbortSignal } = {}): Promise<unknown> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const onAbort = () => reject(signal.reason);
      signal?.addEventListener('abort', onAbort);
      this.after(ms, () => {
        signal?.removeEventListener('abort', onAbort);
        resolve(value);
      });
    });
  }

  /** Gives the services this clock's time and timers, and seeded chance, until the returned function is called. */
  install(random: Random): () => void {
    const fakes = [
      [globalThis, 'setTimeout', (act, ms) => this.after(ms, act)],
      [globalThis, 'clearTimeout', (event) => event && Object.assign(event, { act: undefined })],
      // Intervals only watch over commands, of which there are none here, and would never let time run out.
      [globalThis, 'setInterval', () => undefined],
      [globalThis, 'setImmediate', (act) => this.after(0, act)],
      [timers, 'setTimeout', this.#sleep.bind(this)],
      [performance, 'now', () => this.now - EPOCH],
      [Date, 'now', () => Math.floor(this.now)],
      [Math, 'random', random.next],
    ];
    const real = fakes.map(([owner, name]) => [owner, name, owner[name]]);
    const put = (functions) => {
      for (const [owner, name, value] of functions) owner[name] = value;
      syncBuiltinESMExports();
    };
    put(fakes);
    return () => put(real);
  }
}
