export type {
  ApprovalFilters,
  ApprovalView,
  AuditEntry,
  BudgetView,
  Decision,
  ErasureOptions,
  ErasureView,
  PendingMessage,
  PushReceipt,
  RetryReceipt,
  RunCode,
  RunSummary,
  RunView,
  ScheduleView,
  SessionErasureOptions,
  SnapshotEvent,
  SpawnReceipt,
  TreeEvent,
  Usage,
  UsageReport,
  WithdrawReceipt,
  WorktreeDiff,
  WorktreeView,
} from '@brood/shared';
export type { Approvals } from './approvals.ts';
export type { AuditOptions } from './audit.ts';
export { Brood, type BroodOptions, type MapOptions, type MapProgress } from './brood.ts';
export type { ErasureHandle } from './erasure.ts';
export { BroodError, MapError, RefusedError, RunError } from './errors.ts';
export type { Retry, RunHandle, Spawned } from './handle.ts';
export type { RunQuery, UsageOptions } from './history.ts';
export type { ScheduleRequest, Schedules, ScheduleUpdate } from './schedules.ts';
export type { Done, RetryOptions, SendOptions, SendReceipt, SpawnRequest, StartOptions, TypedSchema } from './types.ts';
