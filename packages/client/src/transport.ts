import type {
  ApprovalView,
  ErasureOptions,
  ErasureReceipt,
  ErasureView,
  RetryReceipt,
  RunView,
  ScheduleView,
  SpawnReceipt,
  TreeEvent,
  WithdrawReceipt,
} from '@brood/shared';
import type { ForGuest, SendReceipt } from './types.ts';

/** One run, as a transport can follow it. */
export interface Tracker {
  runId: string;
  sessionKey: string;
  ended(signal?: AbortSignal): Promise<RunView>;
  /** Ends after the event that says that the run has ended. */
  events(signal?: AbortSignal): AsyncGenerator<TreeEvent>;
  /** Absent where descendants cannot be seen. */
  tree?(): Promise<RunView[]>;
}

/** A deletion, as a job and as an HTTP request. */
export interface ErasureRequest {
  job: [name: string, data: object];
  path: `/${string}`;
  options: ErasureOptions;
}

/** How the client reaches Brood. Without a `key`, each call makes its own, so that its retries are safe. */
export interface Transport {
  spawn(body: Record<string, unknown>, key?: string): Promise<{ receipt: SpawnReceipt; tracker: Tracker }>;
  send(sessionKey: string, body: object, key?: string): Promise<SendReceipt>;
  withdraw(sessionKey: string, messageId: string, options: ForGuest): Promise<WithdrawReceipt>;
  cancel(runId: string): Promise<RunView>;
  retry(runId: string, body: object): Promise<{ receipt: RetryReceipt; tracker: Tracker }>;
  decide(approvalId: string, body: object, key?: string): Promise<ApprovalView>;
  createSchedule(body: object, key?: string): Promise<ScheduleView>;
  updateSchedule(scheduleId: string, body: object): Promise<ScheduleView>;
  deleteSchedule(scheduleId: string, options: ForGuest): Promise<unknown>;
  erase(request: ErasureRequest): Promise<ErasureReceipt>;
  erasure(erasureId: string): Promise<ErasureView>;
  close(): void;
}

export const hasEnded = (run: RunView): boolean => run.endedAt !== undefined;

export const runEvent = (run: RunView): TreeEvent => ({
  type: 'run',
  sessionKey: run.sessionKey,
  runId: run.runId,
  run,
});
