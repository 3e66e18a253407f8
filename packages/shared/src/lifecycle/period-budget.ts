// A principal's cap for a day or a month. Each period is one more account, beside those of a run's tree.
import type { PeriodBudget } from '../config/principals.ts';
import type { PeriodLedger } from '../records/ledger.ts';
import type { Account } from '../records/run-spec.ts';
import { NANO_PER_USD } from '../records/usage.ts';
import { headroom } from './budget.ts';

export interface PeriodAccount extends Account, PeriodBudget {
  principal: string;
  startsAt: number;
  resetsAt: number;
}

/** Periods follow the calendar in UTC. */
export function periodAccount(principal: string, budget: PeriodBudget, now: number): PeriodAccount {
  const date = new Date(now);
  const [year, month, day] = [date.getUTCFullYear(), date.getUTCMonth(), date.getUTCDate()];
  const isDaily = budget.per === 'day';
  const [startsAt, resetsAt] = isDaily
    ? [Date.UTC(year, month, day), Date.UTC(year, month, day + 1)]
    : [Date.UTC(year, month), Date.UTC(year, month + 1)];
  const id = `${date.toISOString().slice(0, isDaily ? 10 : 7)}:${principal}`;
  return { ...budget, id, principal, startsAt, resetsAt };
}

/** The id of a tree's account is a run's, which has no colon. */
export const isPeriodAccountId = (id: string): boolean => id.includes(':');

export type BudgetUnit = 'tokens' | 'usd';

export const describeCap = (account: Account, unit: BudgetUnit): string =>
  unit === 'tokens' ? `${account.tokens} tokens` : `$${account.usd}`;

export function periodCapReached(account: PeriodAccount, unit: BudgetUnit): string {
  const cap = `${account.per === 'day' ? 'daily' : 'monthly'} budget of ${describeCap(account, unit)}`;
  const reset = new Date(account.resetsAt).toISOString().replace('.000', '');
  return `The ${cap} for ${account.principal} has too little left for a model call. It resets at ${reset}.`;
}

/** The cap that leaves no room for a new run's first call, if one does. */
export function spentCap(account: Account, ledger: PeriodLedger): BudgetUnit | undefined {
  const left = headroom(account, ledger);
  if (left.tokens <= 0 || left.tokens < ledger.leastTokens) return 'tokens';
  return left.usd <= 0 || left.usd < ledger.leastNanoUsd / NANO_PER_USD ? 'usd' : undefined;
}

type Amounts = Record<BudgetUnit, number>;

/** A principal's cap, and how much of it has gone. Without a cap, it has only `principal`. */
export interface BudgetView {
  principal: string;
  budget?: PeriodBudget;
  /** In this period, calls whose use never became known included. */
  spent?: Amounts;
  /** For the calls that are under way. */
  reserved?: Amounts;
  /** The cap less what is spent, for each unit that is capped. */
  left?: Partial<Amounts>;
  /** New work is refused. */
  usedUp?: boolean;
  resetsAt?: number;
}

export function budgetView(account: PeriodAccount, ledger: PeriodLedger): BudgetView {
  const { principal, tokens, usd, per, resetsAt } = account;
  const { inputTokens, outputTokens, lostTokens, heldTokens, heldNanoUsd } = ledger;
  const [spentTokens, spentNanoUsd] = [inputTokens + outputTokens + lostTokens, ledger.nanoUsd + ledger.lostNanoUsd];
  const left = headroom(account, ledger);
  return {
    principal,
    budget: { tokens, usd, per },
    spent: { tokens: spentTokens, usd: spentNanoUsd / NANO_PER_USD },
    reserved: { tokens: heldTokens - spentTokens, usd: (heldNanoUsd - spentNanoUsd) / NANO_PER_USD },
    left: {
      tokens: tokens && Math.max(left.tokens, 0),
      usd: usd && Math.max(Math.round(left.usd * NANO_PER_USD) / NANO_PER_USD, 0),
    },
    usedUp: spentCap(account, ledger) !== undefined,
    resetsAt,
  };
}
