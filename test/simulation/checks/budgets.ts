// Budgets hold against what the provider bills, whether or not a reply was ever committed.
import { isPeriodAccountId, type Run } from '@brood/shared';
import type { Commit } from '../store/database.ts';
import type { World } from '../world.ts';
import { broken, Violation } from './violation.ts';

/** The simulated model's price, for input and output alike. */
const TOKENS_PER_DOLLAR = 1e6;

export class Budgets {
  readonly #world: World;
  /** Tokens by account. */
  readonly #billed = new Map<string, number>();

  readonly #warned = new Set<string>();

  constructor(world: World) {
    this.#world = world;
  }

  /** The stored reservation is this call's only while its executor `holdsClaim`. */
  onBilled({ spec, state }: Run, tokens: number, holdsClaim: boolean): void {
    const { cap } = this.#world;
    const period = cap && holdsClaim ? [{ id: state.reserved?.period?.id, ...cap }] : [];
    if (period.some(({ id }) => !id))
      this.#world.fail(new Violation("budgets: a call was made outside its principal's cap"));
    for (const { id, tokens: maxTokens = Number.POSITIVE_INFINITY, usd = Number.POSITIVE_INFINITY } of [
      ...spec.accounts,
      ...period,
    ]) {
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
    for (const { type, accountId: id, add } of effects) {
      if (type !== 'addToLedger' || !isPeriodAccountId(id)) continue;
      accounts.set(id, { id, ...this.#world.cap });
      if (!add.warnings) continue;
      !this.#warned.has(id) || broken(`budgets: ${id} warned twice`);
      this.#warned.add(id);
      this.#world.tally('warning of a cap');
    }
    const reserving = db.unfinished().filter(({ state }) => state.reserved);
    for (const { id, tokens = Number.POSITIVE_INFINITY } of accounts.values()) {
      const {
        inputTokens = 0,
        outputTokens = 0,
        lostTokens = 0,
        heldTokens = 0,
      } = db.accounts.get(id) ?? db.periodAccounts.get(id) ?? {};
      const reserved = reserving
        .filter(({ spec, state }) => [...spec.accounts, state.reserved.period].some((account) => account?.id === id))
        .reduce((sum, { state }) => sum + state.reserved.tokens, 0);
      const known = inputTokens + outputTokens + lostTokens + reserved;
      heldTokens === known || broken(`budgets: ${id} holds ${heldTokens} tokens, and can account for ${known}`);
      heldTokens <= tokens || broken(`budgets: ${id} holds ${heldTokens} tokens, and may have ${tokens}`);
      heldTokens >= (this.#billed.get(id) ?? 0) || broken(`budgets: ${id} was billed more than its ledger shows`);
    }
  }
}
