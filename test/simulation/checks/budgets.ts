// Budgets hold against what the provider bills, whether or not a reply was ever committed.
import type { Run } from '@brood/shared';
import type { Commit } from '../store/database.ts';
import type { World } from '../world.ts';
import { broken, Violation } from './violation.ts';

/** The simulated model's price, for input and output alike. */
const TOKENS_PER_DOLLAR = 1e6;

export class Budgets {
  readonly #world: World;
  /** Tokens by account. */
  readonly #billed = new Map<string, number>();

  constructor(world: World) {
    this.#world = world;
  }

  onBilled({ spec }: Run, tokens: number): void {
    for (const { id, tokens: maxTokens = Number.POSITIVE_INFINITY, usd = Number.POSITIVE_INFINITY } of spec.accounts) {
      const billed = (this.#billed.get(id) ?? 0) + tokens;
      this.#billed.set(id, billed);
      // Thrown, this would pass for a provider's error.
      if (billed > Math.min(maxTokens, usd * TOKENS_PER_DOLLAR))
        this.#world.fail(new Violation(`budgets: ${id} was billed ${billed} tokens, which is over its cap`));
    }
  }

  onCommit({ effects, runs }: Commit): void {
    const { db } = this.#world;
    if (!effects.some(({ type }) => type === 'addToLedger' || type === 'deschedule')) return;
    const accounts = new Map(runs.flatMap(({ before }) => before.spec.accounts.map((one) => [one.id, one])));
    const reserving = db.unfinished().filter(({ state }) => state.reserved);
    for (const { id, tokens = Number.POSITIVE_INFINITY } of accounts.values()) {
      const { inputTokens = 0, outputTokens = 0, lostTokens = 0, heldTokens = 0 } = db.accounts.get(id) ?? {};
      const reserved = reserving
        .filter(({ spec }) => spec.accounts.some((account) => account.id === id))
        .reduce((sum, { state }) => sum + state.reserved.tokens, 0);
      const known = inputTokens + outputTokens + lostTokens + reserved;
      heldTokens === known || broken(`budgets: ${id} holds ${heldTokens} tokens, and can account for ${known}`);
      heldTokens <= tokens || broken(`budgets: ${id} holds ${heldTokens} tokens, and may have ${tokens}`);
      heldTokens >= (this.#billed.get(id) ?? 0) || broken(`budgets: ${id} was billed more than its ledger shows`);
    }
  }
}
