// Runs, and the caller itself, as the outside sees them.

import type { DeliverTo } from '../config/deliver-to.ts';
import type { Budget } from '../config/schema.ts';
import type { Scope } from '../config/scopes.ts';
import type { ProviderWaitReason } from '../providers/status.ts';
import type { CheckResult } from '../records/check.ts';
import {
  type DeliveryAttempts,
  outsideRequesterOf,
  ownAccount,
  type Run,
  shownStatus,
  shownWait,
  treeIdOf,
  type WaitingFor,
} from '../records/run.ts';
import type { RunCode } from '../records/run-codes.ts';
import type { Blocked } from '../records/run-progress.ts';
import type { OutsideRequester } from '../records/run-spec.ts';
import { isEnded, type ParkReason, type RunStatus, type Wait, type WorktreeReport } from '../records/run-state.ts';
import { listedRequester } from '../records/stored-run.ts';
import type { Usage } from '../records/usage.ts';
import { abridge } from '../text.ts';

const TASK_PREVIEW_CHARS = 200;

export const RUN_STATUSES = [
  'queued',
  'running',
  'waiting',
  'done',
  'failed',
  'timeout',
  'cancelled',
] as const satisfies RunStatus[];

/** What ends a wait: `all` or `any` of so many `results`, or else the `deadline` at the latest. One for a provider says why. */
export interface WaitView extends Partial<ProviderWaitReason> {
  until?: 'all' | 'any';
  results?: number;
  deadline?: number;
}

export interface RunSummary {
  runId: string;
  sessionKey: string;
  agentId: string;
  principal: string;
  /** The one that answered last, or until then the one that it is to call. */
  model?: string;
  metadata?: unknown;
  /** Its metadata is too long for a list. Read the run by its id. */
  metadataOmitted?: true;
  idempotencyKey?: string;
  treeId: string;
  parentRunId?: string;
  requesterSessionKey?: string;
  label?: string;
  taskName?: string;
  groupId?: string;
  priority?: number;
  retryOf?: string;
  retriedBy?: string;
  scheduleId?: string;
  /** Its beginning, unless all of it was asked for. */
  task: string;
  status: RunStatus;
  waitingFor?: WaitingFor;
  wait?: WaitView;
  /** What it asked when it paused for a message. */
  question?: string;
  /** How many calls and questions it has put to a person, if any. */
  approvalCount?: number;
  code?: RunCode;
  error?: string;
  usage: Usage;
  /** The cap on it and its descendants together, if one begins at this run. */
  budget?: Budget;
  deliveryStatus: Run['delivery']['status'];
  deliveryError?: string;
  deliveryAttempts?: DeliveryAttempts;
  createdAt: number;
  /** The time that its spawn asked for, or its schedule's tick. */
  startAt?: number;
  startedAt?: number;
  endedAt?: number;
}

export interface RunPage {
  runs: RunSummary[];
  nextCursor?: string;
  /** How many runs match, on all pages, if that was asked for. Unless it is exact, there may be more. */
  total?: { count: number; exact: boolean };
}

export interface RunResult {
  result?: string;
  /** What a run that did not end `done` had said last. */
  partialResult?: string;
  structured?: unknown;
  schemaError?: string;
  check?: CheckResult;
  worktree?: WorktreeReport;
  /** Continues a harness's session, as the `resumeSessionId` of a spawn. */
  resumeSessionId?: string;
}

/** What a run and its descendants have used. Its budget counts the unknown part too. */
export interface TreeUsage extends Usage {
  /** The most that calls could have used whose real use never became known, as when they were stopped. */
  unknownTokens: number;
  unknownUsd: number;
}

export type RunView = RunSummary & RunResult & { treeUsage?: TreeUsage };

function waitView(wait: Wait | ParkReason | Blocked): WaitView {
  if (wait.for === 'results') return { until: wait.until, results: wait.results };
  if (wait.for === 'provider') return { deadline: wait.deadline, cause: wait.cause, reason: wait.reason };
  return 'reason' in wait ? { reason: wait.reason } : { deadline: wait.deadline };
}

function summaryWith(run: Run, outside: OutsideRequester | undefined): RunSummary {
  const { spec, state, progress, delivery } = run;
  const parent = spec.requester.kind === 'session' ? spec.requester : undefined;
  const account = ownAccount(run);
  const wait = shownWait(run);
  const ended = isEnded(state) && !state.saving ? state : undefined;
  return {
    runId: run.id,
    sessionKey: spec.sessionKey,
    agentId: spec.agentId,
    principal: spec.authority.principal.id,
    model: progress.model,
    metadata: outside?.metadata,
    metadataOmitted: outside?.metadataOmitted,
    idempotencyKey: outside?.idempotencyKey,
    treeId: treeIdOf(run),
    parentRunId: parent?.runId,
    requesterSessionKey: parent?.sessionKey,
    label: spec.label,
    taskName: spec.taskName,
    groupId: spec.groupId,
    priority: spec.priority,
    retryOf: spec.retryOf,
    retriedBy: progress.retriedBy,
    scheduleId: spec.scheduleId,
    task: abridge(spec.task, TASK_PREVIEW_CHARS),
    status: shownStatus(run),
    waitingFor: wait?.for,
    wait: wait && waitView(wait),
    question: wait?.for === 'message' ? wait.question : undefined,
    approvalCount: progress.approvals?.length,
    ...(ended && 'error' in ended && { code: ended.code, error: ended.error }),
    usage: progress.usage,
    budget: account && { tokens: account.tokens, usd: account.usd },
    deliveryStatus: delivery.status,
    deliveryError: delivery.error,
    deliveryAttempts: delivery.attempts,
    createdAt: spec.createdAt,
    startAt: spec.startAt,
    startedAt: progress.startedAt,
    endedAt: ended?.endedAt,
  };
}

export function runSummary(run: Run): RunSummary {
  const outside = outsideRequesterOf(run);
  return summaryWith(run, outside && listedRequester(outside));
}

export function runResult({ state, progress: { answer, draft, structured, check, harnessSessionId } }: Run): RunResult {
  if (!isEnded(state) || state.saving) return {};
  return {
    ...(state.status === 'done' ? { result: answer } : { partialResult: draft ?? answer }),
    ...(structured && ('value' in structured ? { structured: structured.value } : { schemaError: structured.error })),
    check,
    worktree: state.worktree,
    resumeSessionId: harnessSessionId,
  };
}

export const runView = (run: Run): RunView => ({ ...summaryWith(run, outsideRequesterOf(run)), ...runResult(run) });

export interface RetryReceipt {
  status: 'accepted';
  runId: string;
  sessionKey: string;
  retryOf: string;
  deliverTo?: DeliverTo;
  /** The run had been retried before, and this is that retry. */
  repeated?: true;
  note?: string;
}

export interface SelfView {
  id: string;
  scopes: Scope[];
  agents: string[];
  workspace: 'own' | 'shared';
  /** By agent. Shown to admins only. */
  workspaces?: Record<string, string>;
  now: number;
}
