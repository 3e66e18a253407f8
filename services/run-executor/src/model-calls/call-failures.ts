// What a failed model call means: trouble at the provider, which the whole fleet should know of, or a fault of the request.
import {
  backoffMs,
  type CallFailures,
  describeProviderWait,
  type Model,
  type ProviderFailureCause,
  setStalledCall,
  treeIdOf,
  unlessAborted,
} from '@brood/shared';
import type { ModelError } from '../model/model-error.ts';
import { RunFailure } from '../turn/early-exits.ts';
import type { Turn } from '../turn/turn.ts';
import { waitUntimed } from '../turn/waits.ts';
import { withLatestKey } from './latest-key.ts';
import type { Obstacle } from './provider-wait.ts';

/** Another status may have been given to this request alone, or be an error that only quotes these words. */
const CONCLUSIVE_STATUSES = new Set([401, 402, 429]);
const REJECTIONS = new Set([
  'model_error',
  'context_overflow',
  'compaction_failed',
  'budget_exceeded',
  'unpriced_model',
]);
/** After so many refusals in a row a run backs off, in case its request is the only one that is refused. */
const REFUSALS_BEFORE_BACKOFF = 2;

/** The conversation no longer fits the model. */
export class ContextOverflow extends RunFailure {}

/** One model cannot serve the request, or not within the budget, and another might. */
export const isRejection = (error: unknown): error is RunFailure =>
  error instanceof RunFailure && 'code' in error.outcome && REJECTIONS.has(error.outcome.code);

function causeOf({ kind }: ModelError): ProviderFailureCause {
  if (kind === 'key' || kind === 'quota') return kind;
  return kind === 'rate-limit' ? 'rate_limit' : 'outage';
}

function report({ executor }: Turn, model: Model, error: ModelError, sentAt: number): void {
  const trouble = { cause: causeOf(error), reason: error.message, sentAt, pauseMs: error.retryAfterMs };
  executor.callReporter.noteRefused(model.ref, trouble);
}

/** Sends the smallest of requests, and tells the fleet how that went. */
export async function isUp(turn: Turn, model: Model): Promise<boolean> {
  const { store, callReporter, healthChecks } = turn.executor;
  const sentAt = store.now();
  callReporter.noteSent(model.ref);
  const error = await waitUntimed(turn, (signal) =>
    unlessAborted(healthChecks.check(withLatestKey(turn, model)), signal),
  );
  if (error) report(turn, model, error, sentAt);
  else callReporter.noteAccepted(model.ref, sentAt);
  return !error;
}

export function noteFailures(turn: Turn, { ref }: Model, failures: CallFailures | undefined): void {
  turn.apply((change, _, run) => {
    const { since = change.now, failures: others } = run.progress.stalled ?? {};
    setStalledCall(change, run, { since, failures: { ...others, [ref]: failures } });
  });
}

/** Throws if the request is wrong. Otherwise says how long the run should avoid this model, if it should. */
export async function handleFailure(
  turn: Turn,
  model: Model,
  error: ModelError,
  sentAt: number,
): Promise<Obstacle | undefined> {
  const { config, healthChecks, log } = turn.executor;
  const { retry } = config.models;
  const { id: runId, progress } = turn.run;
  const message = `${model.ref}: ${error.message}`;
  if (error.kind === 'context-overflow') throw new ContextOverflow('context_overflow', message);
  if (error.kind === 'permanent') throw new RunFailure('model_error', message);

  const { refusals = 0, errors = 0 } = progress.stalled?.failures?.[model.ref] ?? {};
  const cause = causeOf(error);
  // Only the first report of a provider's trouble is worth a warning.
  const level = turn.store.providers.throttleOf(model.ref) ? 'debug' : 'warn';
  log[level]({ runId, treeId: treeIdOf(turn.run), model: model.ref }, `a model call failed: ${error.message}`);

  if (cause !== 'outage' || (error.kind === 'unavailable' && error.retryAfterMs)) {
    if (cause === 'outage' || CONCLUSIVE_STATUSES.has(error.status ?? 0)) report(turn, model, error, sentAt);
    else if (await isUp(turn, model)) throw new RunFailure('model_error', message);
    noteFailures(turn, model, { refusals: refusals + 1 });
    if (refusals < REFUSALS_BEFORE_BACKOFF) return undefined;
    const delayMs = backoffMs(refusals, retry);
    return { model, ...describeProviderWait(cause, error.message), delayMs, fallsBack: true };
  }

  const { isAlone, isWidespread } = healthChecks.noteFailure(model, runId);
  const isSpent = errors + 1 >= retry.attempts;
  const mayBeOutage = errors > 0 || !isAlone || isSpent;
  if (mayBeOutage && !(await isUp(turn, model))) return void noteFailures(turn, model, undefined);
  // A provider that says it is overloaded does not blame the request, however often it says so.
  const isFinal = isSpent && error.kind === 'transient' && !isWidespread;
  noteFailures(turn, model, { errors: errors + 1, final: isFinal ? message : undefined });
  if (isFinal) return undefined;
  const delayMs = Math.max(backoffMs(errors, retry), Math.min(error.retryAfterMs ?? 0, retry.maxDelayMs));
  return { model, ...describeProviderWait('error', error.message), delayMs, fallsBack: isSpent };
}
