import type { ApprovalView } from './approvals.ts';
import type { EntryView } from './session-views.ts';
import type { RunView } from './views.ts';

/** A status that a run had before its outcome, and when that began. */
export interface Phase {
  status: 'queued' | 'running' | 'waiting';
  at: number;
}

/** What watchers of a session see of it and of every session below it. */
export type TreeEvent = {
  sessionKey: string;
  runId: string;
} /** A change says when it was made, and a snapshot's run says what went before. */ & (
  | { type: 'run'; run: RunView; at?: number; phases?: Phase[] }
  | { type: 'message'; message: EntryView }
  /** The text replaces whatever the reply had from `offset` on. */
  | { type: 'delta'; text: string; offset: number }
  /** What the set-up of its worktree prints. `offset` counts the text sent before. */
  | { type: 'setup'; text: string; offset: number }
  | { type: 'reply'; text: string }
  /** The session's pending messages have changed. */
  | { type: 'pending' }
  /** Sent when it is asked, and again with its outcome. A snapshot has those that are pending, after its runs. */
  | { type: 'approval'; approval: ApprovalView }
);

/** Follows the runs as they stood when the stream began. `truncated`: the oldest were left out. */
export interface SnapshotEvent {
  type: 'snapshot';
  truncated?: true;
}
