// Principals' caps for a day or a month, and the ledgers that they are checked against.
import {
  type Change,
  type Config,
  DAY_MS,
  dayOf,
  EMPTY_LEDGER,
  type PeriodAccount,
  type PeriodBudget,
  type PeriodLedger,
  periodAccount,
  WORK_ITEMS,
} from '@brood/shared';
import type { Commit } from './commit.ts';
import type { StoreContext } from './context.ts';
import { agendaMember } from './encode-effects.ts';
import { globalKeys } from './keys.ts';
import type { Principals } from './principals.ts';
import type { UsageSums } from './usage.ts';

/** Outlasts a month from any write in it. What was used stays in the usage sums. */
const KEEP_LEDGER_MS = 32 * DAY_MS;
/** Past so many principals, what is known of them is read again. */
const MAX_CACHED = 20_000;

const EMPTY: PeriodLedger = { ...EMPTY_LEDGER, warnings: 0, leastTokens: 0, leastNanoUsd: 0 };
const FIELDS = Object.keys(EMPTY);

/** These follow the commit's sums, which they look at. */
export function encodeBudgetWatches(commit: Commit, { effects }: Change): void {
  for (const effect of effects) {
    if (effect.type !== 'watchLedger') continue;
    const { accountId, runId, above, least } = effect;
    const key = globalKeys.periodAccount(accountId);
    if (least) commit.write('HSET', key, 'leastTokens', String(least.tokens), 'leastNanoUsd', String(least.nanoUsd));
    commit.write('PEXPIRE', key, String(KEEP_LEDGER_MS));
    const item = agendaMember('warn', `${runId}/${accountId}`);
    commit.write('enqueueIfSpent', key, above.tokens ?? false, above.nanoUsd ?? false, WORK_ITEMS.warn, item);
  }
}

export class Budgets {
  readonly #context: StoreContext;
  readonly #principals: Principals;
  readonly #usage: UsageSums;
  /** Each principal's cap is read once, and again when it has changed, so a model call costs no round trip for it. */
  readonly #caps = new Map<string, Promise<PeriodBudget | undefined>>();
  #capsAreOf: Config | undefined;

  constructor(context: StoreContext, principals: Principals, usage: UsageSums) {
    this.#context = context;
    this.#principals = principals;
    this.#usage = usage;
    principals.onChange((id) => (id === undefined ? this.#caps.clear() : this.#caps.delete(id)));
  }

  /** The account of this period, if the principal has a cap. `fresh` does not rely on having been told of a change. */
  async accountOf(id: string, config: Config, { fresh = false } = {}): Promise<PeriodAccount | undefined> {
    if (config !== this.#capsAreOf || this.#caps.size >= MAX_CACHED) this.#caps.clear();
    this.#capsAreOf = config;
    let cap = fresh ? undefined : this.#caps.get(id);
    if (!cap) {
      cap = this.#principals.budgetOf(id, config);
      this.#caps.set(id, cap);
      cap.catch(() => this.#caps.delete(id));
    }
    const budget = await cap;
    return budget && periodAccount(id, budget, this.#context.fleet.now());
  }

  async ledger(accountId: string): Promise<PeriodLedger> {
    const values = await this.#context.read<unknown[]>('HMGET', globalKeys.periodAccount(accountId), ...FIELDS);
    return { ...EMPTY, ...Object.fromEntries(FIELDS.map((field, at) => [field, Number(values[at])])) };
  }

  /** A new cap warns again, and counts what was used in its period while there was none, or one of another period. */
  async adopt(principal: string, budget: PeriodBudget): Promise<void> {
    const { read, writer, fleet } = this.#context;
    const { id, startsAt } = periodAccount(principal, budget, fleet.now());
    const [key, cap] = [globalKeys.periodAccount(id), JSON.stringify([budget.tokens, budget.usd])];
    const before = (await read<string | null>('HGET', key, 'cap')) ?? '';
    if (before === cap) return;
    // In this order, so that a call that ends in between is not counted twice.
    const [used] = await this.#usage.read({ groupBy: [], principal, firstDay: dayOf(startsAt) });
    const ledger = await this.ledger(id);
    const missing = (field: 'inputTokens' | 'outputTokens' | 'nanoUsd') =>
      Math.max((used?.[field] ?? 0) - ledger[field], 0);
    const sums = {
      inputTokens: missing('inputTokens'),
      outputTokens: missing('outputTokens'),
      nanoUsd: missing('nanoUsd'),
      heldTokens: missing('inputTokens') + missing('outputTokens'),
      heldNanoUsd: missing('nanoUsd'),
    };
    // If the guard fails, another request has just added them.
    await writer.commit(
      [['is', before, 'HGET', key, 'cap']],
      [
        ['add', key, ...Object.entries(sums).flat().map(String)],
        ['HSET', key, 'cap', cap],
        ['HDEL', key, 'warnings'],
        ['PEXPIRE', key, String(KEEP_LEDGER_MS)],
      ],
    );
  }
}
