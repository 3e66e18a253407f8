import type { TreeUsage } from '../api/views.ts';
import type { Ledger } from '../records/ledger.ts';
import type { Run } from '../records/run.ts';
import type { Account } from '../records/run-spec.ts';
import type { Reservation } from '../records/run-state.ts';
import { addUsage, NANO_PER_USD, type Usage } from '../records/usage.ts';
import type { Change } from './change.ts';

/** A cap beyond what can be counted exactly, some nine million dollars, is clamped to that. */
const nano = (usd: number): number => Math.min(Math.round(usd * NANO_PER_USD), Number.MAX_SAFE_INTEGER);

export const EMPTY_LEDGER: Ledger = {
  runs: 0,
  spawns: 0,
  inputTokens: 0,
  outputTokens: 0,
  cachedInputTokens: 0,
  nanoUsd: 0,
  lostTokens: 0,
  lostNanoUsd: 0,
  heldTokens: 0,
  heldNanoUsd: 0,
};

export function usageOfLedger(ledger: Ledger): TreeUsage {
  const { inputTokens, outputTokens, cachedInputTokens, lostTokens, lostNanoUsd } = ledger;
  return {
    inputTokens,
    outputTokens,
    cachedInputTokens,
    totalTokens: inputTokens + outputTokens,
    usd: ledger.nanoUsd / NANO_PER_USD,
    unknownTokens: lostTokens,
    unknownUsd: lostNanoUsd / NANO_PER_USD,
  };
}

/** The budget that an account would have left if no call were in flight. */
export function headroom(account: Account, ledger: Ledger): Reservation {
  const { inputTokens, outputTokens, lostTokens, nanoUsd, lostNanoUsd } = ledger;
  return {
    tokens: (account.tokens ?? Number.POSITIVE_INFINITY) - (inputTokens + outputTokens + lostTokens),
    usd: (account.usd ?? Number.POSITIVE_INFINITY) - (nanoUsd + lostNanoUsd) / NANO_PER_USD,
  };
}

/** The accounts that a run's model call is charged to. */
export const accountsOfRun = ({ spec }: Run, period?: Account): Account[] =>
  period ? [...spec.accounts, period] : spec.accounts;

/** Has a warning sent when the account has spent the configured share, or has less left than a call needs at `least`. */
export function watchAccount(change: Change, run: Run, { id, tokens, usd }: Account, least?: Reservation): void {
  const share = change.config.budgets.warnings.atPercent / 100;
  const mark = (cap: number, needed = 0) => Math.min(cap * share, cap - needed);
  change.add({
    type: 'watchLedger',
    accountId: id,
    runId: run.id,
    above: { tokens: tokens && mark(tokens, least?.tokens), nanoUsd: usd && nano(mark(usd, least?.usd)) },
    least: least && { tokens: least.tokens, nanoUsd: nano(least.usd) },
  });
}

export function addToLedger(change: Change, run: Run, add: Partial<Ledger>, period?: Account): void {
  for (const { id } of accountsOfRun(run, period)) change.add({ type: 'addToLedger', accountId: id, add });
  if (period) watchAccount(change, run, period);
}

/** Reserves the most that the next model call can use. The commit is refused if any account lacks it. */
export function reserve(change: Change, run: Run, reserved: Reservation): void {
  const { state } = change.run(run);
  if (state.status !== 'running') return;
  change.saveRun(run, { state: { ...state, reserved } });
  const add = { heldTokens: reserved.tokens, heldNanoUsd: nano(reserved.usd) };
  for (const { id, tokens, usd } of accountsOfRun(run, reserved.period)) {
    const max = { heldTokens: tokens, heldNanoUsd: usd === undefined ? undefined : nano(usd) };
    change.add({ type: 'addToLedger', accountId: id, add, max });
  }
}

function takeReservation(change: Change, run: Run): Reservation | undefined {
  const { state } = change.run(run);
  if (state.status !== 'running' || !state.reserved) return undefined;
  change.saveRun(run, { state: { ...state, reserved: undefined } });
  return state.reserved;
}

/** Swaps the reservation for what the call really used. `model` is the one that answered, if any did. */
export function charge(change: Change, run: Run, usage: Usage, model?: string): void {
  const reserved: Reservation = takeReservation(change, run) ?? { tokens: 0, usd: 0 };
  const { progress } = change.run(run);
  change.saveRun(run, {
    progress: { ...progress, usage: addUsage(progress.usage, usage), model: model ?? progress.model },
  });
  const add = {
    inputTokens: usage.inputTokens,
    outputTokens: usage.outputTokens,
    cachedInputTokens: usage.cachedInputTokens,
    nanoUsd: nano(usage.usd),
    heldTokens: usage.inputTokens + usage.outputTokens - reserved.tokens,
    heldNanoUsd: nano(usage.usd) - nano(reserved.usd),
  };
  addToLedger(change, run, add, reserved.period);
}

/** Charges the whole reservation of a call whose real use will never be known. */
export function chargeLostCall(change: Change, run: Run): void {
  const reserved = takeReservation(change, run);
  if (reserved)
    addToLedger(change, run, { lostTokens: reserved.tokens, lostNanoUsd: nano(reserved.usd) }, reserved.period);
}
