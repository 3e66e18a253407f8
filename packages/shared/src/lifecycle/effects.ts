import type { ApprovalView } from '../api/approvals.ts';
import type { Project } from '../config/projects.ts';
import type { Erasure, ErasureMark, ErasureTask } from '../records/erasure.ts';
import type { MovedRun, MovedSession } from '../records/history.ts';
import type { Ledger, PeriodLedger } from '../records/ledger.ts';
import type { Mail } from '../records/mail.ts';
import type { Outbound } from '../records/outbound.ts';
import type { Run } from '../records/run.ts';
import type { ProviderQueue } from '../records/run-progress.ts';
import type { Schedule } from '../records/schedule.ts';
import type { Lane, QueuedTurn, Session } from '../records/session.ts';
import type { ToolJob } from '../records/tool-job.ts';
import type { Entry } from '../records/transcript.ts';

/** Background work, each kind done by one service. A work item is safe to do twice. */
export const WORK_ITEMS = {
  /** Wake a run whose wait is over, or pass on mail that no live run will read. */
  wake: 'completion-announcer',
  /** Send an outbound delivery. */
  deliver: 'completion-announcer',
  /** Try one of the deliveries that are parked for a destination. */
  probe: 'completion-announcer',
  /** Deliver the warning that a principal nears its cap. */
  warn: 'completion-announcer',
  /** Move a batch of settled work to the history database. There is one such item. */
  move: 'completion-announcer',
  /** Put the call of a queue tool on its queue, or time it out. */
  toolJob: 'completion-announcer',
  /** Cancel a run's descendants. */
  stop: 'spawn-admission',
  /** Delete the schedules of a revoked principal, and cancel its runs. */
  revoke: 'spawn-admission',
  /** Take an erasure on from the step that it is at. */
  erase: 'spawn-admission',
  /** Clear the copies of what has been erased. There is one such item. */
  sweepErased: 'spawn-admission',
  /** Have Redis rewrite its log without what has been erased. There is one such item. */
  rewriteLog: 'spawn-admission',
  /** Make a schedule's tick if it is due, and make its job scheduler match its record. */
  schedule: 'spawn-admission',
  /** Make, restore or remove a session's worktree, whichever its state calls for. */
  worktree: 'worktree-provisioner',
  /** Bring an ended run's commits back. */
  save: 'worktree-provisioner',
  /** Bring a session's commits back after a turn that did not end its run. */
  sync: 'worktree-provisioner',
  /** Read the changes in a session's worktree as they are now, for somebody who waits to see them. */
  diff: 'worktree-provisioner',
  /** Push a session's branch from its clone. */
  push: 'worktree-provisioner',
  /** Delete a managed clone that is idle and holds nobody's work. */
  clone: 'worktree-provisioner',
  /** Provision, fetch from or release a session's machine, whichever its state calls for. */
  machine: 'placement',
  /** Destroy a profile's orphaned machines. */
  sweep: 'placement',
} as const;
export type WorkItemKind = keyof typeof WORK_ITEMS;

export interface Attachment {
  path: string;
  base64: string;
}

type Amounts = Record<'tokens' | 'nanoUsd', number>;

export type MoveSubject = { sessionKey: string } | { answerKey: string };

/** The effects by which work leaves Redis for the history database, and comes back. */
export type MoveEffect =
  /** Has the mover look at it, at this time or sooner. */
  | ({ type: 'queueMove'; at: number } & MoveSubject)
  /** Refuses the commit if the session has unfinished or undelivered runs below it, or other counters than these. */
  | { type: 'expectIdle'; sessionKey: string; counters: Record<string, number> }
  /** Drops so many of the first entries that Redis has. The others keep their positions. */
  | { type: 'dropEntries'; transcriptId: string; count: number }
  /** Refuses the commit if a file has been stored since `version`. */
  | { type: 'dropFiles'; transcriptId: string; version?: string; only?: string[] }
  /** Drops all that Redis has of a transcript, and its session's files. */
  | { type: 'dropTranscript'; transcriptId: string }
  /** Refuses the commit if the answer has expired, and the key been used again. */
  | { type: 'dropAnswer'; key: string; expiresAt: number }
  /** Refuses the commit if more records than these have left Redis. */
  | { type: 'expectDepartures'; count: number }
  /** `ledgers` are for those of its accounts that have left too. */
  | ({ type: 'restoreRun'; ledgers: Record<string, Ledger | undefined> } & MovedRun)
  /** `movedUpTo` is when the last of the runs below it that are in the database ended. */
  | ({ type: 'restoreSession'; movedUpTo: number } & MovedSession);

/**
 * Everything a commit can do beside saving records. None of these reads what it changes, so any number of them can
 * be applied to one parent or tree without conflict. A `max` refuses the whole commit if the sum would pass it.
 */
export type Effect =
  | { type: 'append'; run: Run; transcriptId: string; entry: Entry }
  | MoveEffect
  | { type: 'schedule'; turn: QueuedTurn; lane?: Lane }
  /** Frees the run's lane and fences off the executor that holds it. */
  | { type: 'deschedule'; run: Run; lane?: Lane }
  | { type: 'enqueue'; kind: WorkItemKind; id: string; at?: number }
  | { type: 'dropTimer'; kind: WorkItemKind; id: string }
  /** A mailbox is named after a run, or after a session for results that no run asked for. */
  | { type: 'post'; mailbox: string; mail: Mail }
  /** Replaces the mail that was `read` with what of it is `kept`. */
  | { type: 'consume'; mailbox: string; read: Mail[]; kept: Mail[] }
  | { type: 'expectMail'; mailbox: string; count: number }
  /** No child has yet to send the run its result. */
  | { type: 'expectNoPendingResults'; runId: string }
  /** Asks for a `wake` work item whenever the inbox's total weight is at least this. */
  | { type: 'setWakeThreshold'; mailbox: string; weight: number }
  | { type: 'clearWakeThreshold'; mailbox: string }
  /** Asks for a `wake` work item when `count` of these runs are final, or one of them pauses. */
  | { type: 'awaitRuns'; runId: string; runIds: string[]; count: number }
  /** Asks for a `wake` work item when the model has a permit for the run. */
  | { type: 'joinProviderQueue'; run: Run; queue: ProviderQueue }
  | { type: 'leaveProviderQueue'; run: Run; queue: ProviderQueue }
  | { type: 'count'; sessionKey: string; counter: string; by: number; max?: number }
  | { type: 'addToLedger'; accountId: string; add: Partial<PeriodLedger>; max?: Partial<PeriodLedger> }
  /** Asks for a `warn` work item if a period's account has spent this much, and has not warned yet. It notes `least` there. */
  | { type: 'watchLedger'; accountId: string; runId: string; above: Partial<Amounts>; least?: Amounts }
  /** An account is deleted with the last run that refers to it. */
  | { type: 'leaveAccount'; accountId: string }
  | { type: 'dropCounters'; sessionKey: string; only?: string }
  | { type: 'expectNoSession'; sessionKey: string }
  | { type: 'expectBacklog'; principalId: string; max: number }
  /** A `parked` one has no timer of its own, and waits to be unparked. `at` is then when its destination is probed. */
  | { type: 'send'; outbound: Outbound; at?: number; parked?: true }
  /** Sends so many of a destination's parked outbounds, the least tried first. If any are left, it is probed at `probeAt`. */
  | { type: 'unpark'; destination: string; count: number; probeAt: number }
  | { type: 'sent'; outboundId: string; line?: string }
  /** A reply as the people in the conversation see it. */
  | { type: 'reply'; run: Run; text: string }
  /** Tells watchers that the messages which wait for this run, or for its session's next turn, have changed. */
  | { type: 'pendingChanged'; run: Run }
  /** Tells watchers that a request to a person has been raised or settled. */
  | { type: 'approval'; run: Run; view: ApprovalView }
  | { type: 'openToolJob'; job: ToolJob }
  /** Refuses the commit if the job has been closed already. */
  | { type: 'closeToolJob'; id: string }
  /** Registers a project, or without one forgets the id. */
  | { type: 'register'; id: string; project?: Project }
  /** Refuses the commit if the schedule is no longer as `before`, or if its principal has `max` already. */
  | { type: 'reviseSchedule'; before: Schedule; after?: Schedule; max?: number }
  | { type: 'openErasure'; erasure: Erasure }
  /** Adds to an erasure's lists. It then waits for the mover to delete this emptied run, or this tombstone. */
  | {
      type: 'noteErased';
      erasureId: string;
      marks?: ErasureMark[];
      task?: ErasureTask;
      runId?: string;
      tombstoneKey?: string;
    }
  | { type: 'putFile'; session: Session; name: string; data: string }
  /** Values that a run keeps outside its transcript until it ends. */
  | { type: 'stash'; runId: string; name: string; value: unknown }
  /** Records the answer to a request, and refuses the commit if it already has one. */
  | { type: 'answer'; once: IdempotencyKey; value: unknown };

/** Names a request that must take effect only once: an outside one by a key, a run's by its position in the run. */
export type IdempotencyKey =
  /** An answer that is kept only briefly `staysInRedis`, and so never needs the history database. */
  { key: string; keepMs: number; staysInRedis?: boolean } | { runId: string; name: string };
