// An event stream or a held request can outlast its token. It is ended as soon as that is revoked, replaced or expired.
import { MAX_TIMER_MS, Refused } from '@brood/shared';
import type { Store, TokenUse } from '@brood/store';

/** After Redis has failed to say whether a token still works. */
const RETRY_MS = 1000;

export class TokenWatch {
  /** Rises whenever any token may have changed. */
  changes = 0;
  readonly #store: Store;
  /** By principal, the functions that check each open request's token again. */
  readonly #checks = new Map<string, Set<() => void>>();

  constructor(store: Store) {
    this.#store = store;
    store.principals.onChange((id) => {
      this.changes++;
      for (const checks of id === undefined ? this.#checks.values() : [this.#checks.get(id) ?? []])
        for (const check of checks) check();
    });
  }

  /** `changesSeen` is from before the token was looked up. Returns the function that stops watching. */
  watch(token: TokenUse, changesSeen: number, onEnded: (refused: Refused) => void): () => void {
    const store = this.#store;
    const { id } = token.principal;
    const checks = this.#checks.get(id) ?? new Set();
    let timer: NodeJS.Timeout | undefined;
    const checkAt = (at: number | undefined) => {
      clearTimeout(timer);
      if (at !== undefined && checks.has(check)) timer = setTimeout(check, Math.min(at - store.now(), MAX_TIMER_MS));
    };
    const check = () =>
      void store.principals
        .recheck(id, token.generation)
        .then(checkAt, (error) => (error instanceof Refused ? onEnded(error) : checkAt(store.now() + RETRY_MS)));

    this.#checks.set(id, checks.add(check));
    if (changesSeen === this.changes) checkAt(token.expiresAt);
    else check();
    return () => {
      clearTimeout(timer);
      checks.delete(check);
      if (checks.size === 0) this.#checks.delete(id);
    };
  }
}
