// Calls are reported by the executor that makes them, since no commit shows a failed one, or how long any took.
import type { Model, Run, Usage } from '@brood/shared';

/** One attempt. It has a `usage` if it was answered, an `errorKind` if it failed, and neither if Brood aborted it. */
export interface ModelCallReport {
  run: Run;
  model: Model;
  maxOutputTokens: number;
  isCompaction: boolean;
  durationMs: number;
  firstOutputMs?: number;
  usage?: Usage;
  errorKind?: string;
}

export interface ToolCallReport {
  run: Run;
  /** One of the tools that the run was offered, or `unknown`. A model may write any name. */
  tool: string;
  durationMs: number;
  isError: boolean;
}

/** Notified of each call as it ends. */
export interface CallObserver {
  modelCall(report: ModelCallReport): void;
  toolCall(report: ToolCallReport): void;
}
