// Before each model call, a turn takes a permit from the provider and sets aside the most that the call can use.
import { charge, headroom, type Model, NO_USAGE, priceOf, reserve, setStalledCall } from '@brood/shared';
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

/** Dollars a token. They matter only under a dollar cap. */
async function ratesFor(turn: Turn, { model, fast }: CallEstimate): Promise<{ input: number; output: number }> {
  if (turn.run.spec.accounts.every(({ usd }) => usd === undefined)) return { input: 0, output: 0 };
  const price = await priceOf(model, fast);
  if (!price) throw new RunFailure('unpriced_model', `A dollar budget applies, but ${model.ref} has no price.`);
  return { input: Math.max(price.input, price.cacheWrite ?? 0) / PER_MILLION, output: price.output / PER_MILLION };
}

export const overBudget = (what: string): RunFailure =>
  new RunFailure('budget_exceeded', `Its budget ${what}is used up.`);

/** Gives back what was set aside for a call that was never sent. */
export function releaseReservation(turn: Turn): void {
  if (turn.running?.reserved) turn.apply((change, _, run) => charge(change, run, NO_USAGE));
}

/**
 * Commits the turn's steps together with a reservation, and returns how many tokens the reply may have: fewer than
 * asked when the budget is nearly spent. While only others' reservations are in the way, it waits for them.
 */
export async function reserveCall(turn: Turn, call: CallEstimate): Promise<number> {
  const input = Math.ceil(call.inputTokens * INPUT_MARGIN);
  const rates = await ratesFor(turn, call);
  releaseReservation(turn);

  let output = call.maxOutputTokens;
  for (;;) {
    const reservation = { tokens: input + output, usd: input * rates.input + output * rates.output };
    // The permit comes first, so that a run which is stopped while it waits is charged nothing.
    await takePermit(turn, call.model);
    if (await turn.flushWith((change, _, run) => reserve(change, run, reservation))) return output;
    releasePermit(turn);
    await turn.flush();

    const tried = output;
    for (const account of turn.run.spec.accounts) {
      const left = headroom(account, await turn.store.records.ledger(account.id));
      const usdLeft = left.usd - input * rates.input;
      const byDollars = usdLeft < 0 ? 0 : rates.output > 0 ? usdLeft / rates.output : Number.POSITIVE_INFINITY;
      const byTokens = left.tokens - input;
      output = Math.floor(Math.min(output, byTokens, byDollars));
      if (output < Math.min(MIN_OUTPUT_TOKENS, call.maxOutputTokens)) {
        throw overBudget(byTokens <= byDollars ? `of ${account.tokens} tokens ` : `of $${account.usd} `);
      }
    }
    if (output !== tried) continue;
    const { since = turn.store.now(), failures } = turn.run.progress.stalled ?? {};
    turn.apply((change, _, run) => setStalledCall(change, run, { since, failures }));
    await waitToPollAgain(turn, { for: 'budget' }, since);
  }
}
