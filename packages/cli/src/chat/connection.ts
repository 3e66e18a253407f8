// The chat's way to Brood, which outlasts restarts for as long as the chat is open.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Brood, BroodError } from '@brood/client';
import type { Address } from '../connect.ts';

const RETRY_MS = 500;
/** How long a message or a decision is kept trying. Later than that, the person may no longer mean it. */
const GIVE_UP_MS = 60_000;

/** A proxy may answer with a page of its own while Brood is down. */
const DOWN_CODES = ['unreachable', 'bad_response'];

/** Says where Brood is now, if it runs. `downForMs` is how long it has not answered. */
export type Locate = (downForMs: number) => Promise<Address | undefined>;

export class Connection {
  readonly #locate: Locate;
  #brood: Brood | undefined;
  #downSince: number | undefined;
  onChange = () => {};

  constructor(locate: Locate) {
    this.#locate = locate;
  }

  get isDown(): boolean {
    return this.#downSince !== undefined;
  }

  /** Calls `request` again while Brood cannot be reached. Each try gets the same key, so it takes effect once. */
  async call<T>(request: (brood: Brood, idempotencyKey: string) => Promise<T>, giveUpMs = GIVE_UP_MS): Promise<T> {
    const [key, deadline] = [randomUUID(), Date.now() + giveUpMs];
    for (; ; await sleep(RETRY_MS)) {
      try {
        const answer = await request(await this.#client(), key);
        this.markUp();
        return answer;
      } catch (error) {
        if (!(error instanceof BroodError) || !DOWN_CODES.includes(error.code)) throw error;
        // It may come back on another port, and whatever takes this one must not get the token.
        this.#brood = undefined;
        this.#downSince ??= Date.now();
        this.onChange();
        if (Date.now() > deadline) throw error;
      }
    }
  }

  /** For a request that goes on for long after Brood has answered it. */
  markUp(): void {
    if (!this.isDown) return;
    this.#downSince = undefined;
    this.onChange();
  }

  async #client(): Promise<Brood> {
    if (this.#brood) return this.#brood;
    const address = await this.#locate(Date.now() - (this.#downSince ?? Date.now()));
    if (!address?.token) throw new BroodError('unreachable', 'Brood is not running: start it with `brood up`');
    this.#brood = new Brood({ url: address.url, token: address.token, retryForMs: 0 });
    return this.#brood;
  }
}
