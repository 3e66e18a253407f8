import type { Outcome, RunCode } from '@brood/shared';
import type { Step } from './turn.ts';

/** Ends the turn, and gives its run this outcome. */
export class RunFailure extends Error {
  readonly outcome: Outcome;

  constructor(code: RunCode, error: string, status: 'failed' | 'timeout' = 'failed') {
    super(error);
    this.outcome = { status, code, error };
  }
}

/** Ends the turn, and leaves its run to another executor. */
export class Draining extends Error {}

/** Takes the run off its executor to wait, by this step. It goes on with the same turn when it is woken. */
export class Parked extends Error {
  readonly step: Step;

  constructor(step: Step) {
    super();
    this.step = step;
  }
}
