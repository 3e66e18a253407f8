// Before each model call, a turn takes a permit from the provider and sets aside the most that the call can use.
import {
  type Account,
  accountsOfRun,
  charge,
  describeCap,
  EMPTY_LEDGER,
  estimateTokens,
  headroom,
  type Model,
  NO_USAGE,
  type PeriodAccount,
  periodCapReached,
  priceOf,
  type Reservation,
  reserve,
  setStalledCall,
  watchAccount,
} from '@brood/shared';
import { RunFailure } from '../turn/early-exits.ts';
import type { Turn } from '../turn/turn.ts';
import { waitToPollAgain } from '../turn/waits.ts';
import { releasePermit, takePermit } from './permits.ts';

/** Estimates run low on code and on some scripts, and a budget must hold all the same. */
const INPUT_MARGIN = 4 / 3;
/** A reply with less room than this is not worth its input. */
const MIN_OUTPUT_TOKENS = 256;
const PER_MILLION = 1e6;

export interface CallEstimate {
  model: Model;
  fast: boolean;
  inputTokens: number;
  maxOutputTokens: number;
}

/** Dollars a token. */
type Rates = Record<'input' | 'output', number>;

/** They matter only under a dollar cap. */
async function ratesFor(accounts: Account[], { model, fast }: CallEstimate): Promise<Rates> {
  if (accounts.every(({ usd }) => usd === undefined)) return { input: 0, output: 0 };
  const price = await priceOf(model, fast);
  if (!price) throw new RunFailure('unpriced_model', `A dollar budget applies, but ${model.ref} has no price.`);
  return { input: Math.max(price.input, price.cacheWrite ?? 0) / PER_MILLION, output: price.output / PER_MILLION };
}

const withMargin = (tokens: number): number => Math.ceil(tokens * INPUT_MARGIN);

const reservationFor = (input: number, output: number, rates: Rates): Reservation => ({
  tokens: input + output,
  usd: input * rates.input + output * rates.output,
});

const isPeriod = (account: Account): account is PeriodAccount => 'resetsAt' in account;

export const periodAccountOf = ({ store, run }: Turn, options?: { fresh: boolean }) =>
  store.budgets.accountOf(run.spec.authority.principal.id, store.config, options);

export function overBudget({ limitingCap }: Turn): RunFailure {
  if (!limitingCap) return new RunFailure('budget_exceeded', 'Its budget is used up.');
  const { account, unit } = limitingCap;
  if (!isPeriod(account))
    return new RunFailure('budget_exceeded', `Its budget of ${describeCap(account, unit)} is used up.`);
  const failure = new RunFailure('budget_exceeded', periodCapReached(account, unit));
  Object.assign(failure.outcome, { resetsAt: account.resetsAt });
  return failure;
}

/** Gives back what was set aside for a call that was never sent. */
export function releaseReservation(turn: Turn): void {
  if (turn.running?.reserved) turn.apply((change, _, run) => charge(change, run, NO_USAGE));
}

/** The most that a reply may have, up to `wanted`, if no other call were in flight. */
async function roomForReply(turn: Turn, accounts: Account[], input: number, wanted: number, rates: Rates) {
  const { budgets, records } = turn.store;
  const ledgers = await Promise.all(
    accounts.map((account) => (isPeriod(account) ? budgets : records).ledger(account.id)),
  );
  let room = wanted;
  for (const [position, account] of accounts.entries()) {
    const left = headroom(account, ledgers[position] ?? EMPTY_LEDGER);
    const usdLeft = left.usd - input * rates.input;
    const byDollars = usdLeft < 0 ? 0 : rates.output > 0 ? usdLeft / rates.output : Number.POSITIVE_INFINITY;
    const byTokens = left.tokens - input;
    if (Math.min(byTokens, byDollars) >= room) continue;
    room = Math.floor(Math.min(byTokens, byDollars));
    turn.limitingCap = { account, unit: byTokens <= byDollars ? 'tokens' : 'usd' };
  }
  return room;
}

/** Tells admission what a new run would need: this call less its conversation, so that one large task shuts out no other. */
function noteLeastCall(turn: Turn, period: Account, call: CallEstimate, rates: Rates): void {
  const fixedTokens = Math.max(call.inputTokens - estimateTokens(JSON.stringify(turn.context)), 0);
  const least = reservationFor(withMargin(fixedTokens), MIN_OUTPUT_TOKENS, rates);
  turn.apply((change, _, run) => watchAccount(change, run, period, least));
}

/**
 * Commits the turn's steps together with a reservation, and returns how many tokens the reply may have: fewer than
 * asked when the budget is nearly spent. While only others' reservations are in the way, it waits for them.
 */
export async function reserveCall(turn: Turn, call: CallEstimate): Promise<number> {
  const input = withMargin(call.inputTokens);
  releaseReservation(turn);

  let output = call.maxOutputTokens;
  for (let fresh = false; ; ) {
    const period = await periodAccountOf(turn, { fresh });
    const accounts = accountsOfRun(turn.run, period);
    const rates = await ratesFor(accounts, call);
    const reservation = reservationFor(input, output, rates);
    if (period) reservation.period = { id: period.id, tokens: period.tokens, usd: period.usd };
    // The permit comes first, so that a run which is stopped while it waits is charged nothing.
    await takePermit(turn, call.model);
    if (await turn.flushWith((change, _, run) => reserve(change, run, reservation))) return output;
    releasePermit(turn);
    await turn.flush();

    const room = await roomForReply(turn, accounts, input, call.maxOutputTokens, rates);
    if (room < Math.min(MIN_OUTPUT_TOKENS, call.maxOutputTokens)) {
      if (!period || turn.limitingCap?.account !== period) throw overBudget(turn);
      if (fresh) {
        noteLeastCall(turn, period, call, rates);
        throw overBudget(turn);
      }
      // The principal's cap may have been raised a moment ago.
      fresh = true;
    } else if (room !== output) output = room;
    else {
      const { since = turn.store.now(), failures } = turn.run.progress.stalled ?? {};
      turn.apply((change, _, run) => setStalledCall(change, run, { since, failures }));
      await waitToPollAgain(turn, { for: 'budget' }, since);
    }
  }
}
