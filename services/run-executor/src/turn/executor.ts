import type { ServiceContext } from '@brood/service';
import type { Contention } from '@brood/shared';
import type { CallReporter } from '../model/call-reporter.ts';
import type { HealthChecks } from '../model/health-checks.ts';
import type { TurnMemory } from './memory.ts';

/** What the turns of one executor share. */
export interface Executor extends ServiceContext {
  callReporter: CallReporter;
  healthChecks: HealthChecks;
  contention: Contention;
  memory: TurnMemory;
  /** Aborts when the executor has been asked to stop, or has another configuration. */
  draining: AbortSignal;
  turns: { inc(): void };
  modelCalls: { inc(): void };
}
