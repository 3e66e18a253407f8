import type { RunView } from '@brood/shared';

/**
 * Every error of the client's. `code` is the code of Brood's refusal, or one of the client's own: `unreachable`,
 * `invalid_options`, `unsupported`, `bad_response`, `closed`, `schema_mismatch` and `map_failed`.
 */
export class BroodError extends Error {
  override name = 'BroodError';
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** Brood refused the request. */
export class RefusedError extends BroodError {
  override name = 'RefusedError';
  /** Arguments that would have been accepted. */
  readonly correctedCall?: Record<string, unknown>;

  constructor(refusal: { code: string; error: string; correctedCall?: Record<string, unknown> }) {
    super(refusal.code, refusal.error);
    this.correctedCall = refusal.correctedCall;
  }
}

/** A run failed, timed out or was cancelled, or its result does not fit its schema. */
export class RunError extends BroodError {
  override name = 'RunError';
  /** With its status, usage and any partial answer. */
  readonly run: RunView;

  constructor(run: RunView, code: string = run.code ?? run.status, reason = run.error) {
    super(code, `Run ${run.runId} ${run.status === 'done' ? 'gave no valid result' : run.status}: ${reason}`);
    this.run = run;
  }
}

/** Some inputs of a `map` failed. */
export class MapError<Result = unknown> extends BroodError {
  override name = 'MapError';
  /** The outcome of every input, in order, so that finished work is not lost. */
  readonly outcomes: PromiseSettledResult<Result>[];

  constructor(outcomes: PromiseSettledResult<Result>[]) {
    const failures = outcomes.filter((outcome) => outcome.status === 'rejected');
    const cause = failures[0]?.reason;
    super('map_failed', `${failures.length} of ${outcomes.length} inputs failed. The first: ${cause}`, { cause });
    this.outcomes = outcomes;
  }
}
