// The durable work that follows the deletion of a run, a session or a principal's data. See docs/erasure.md.
import { invalid } from '../refusal.ts';

/**
 * - `records`: runs and sessions are being cancelled, emptied and hidden.
 * - `history`: the mover is deleting them, after their machines and worktrees.
 * - `copies`: queue jobs, deliveries, stored answers, events and the database's free space are being cleared.
 * - `files`: each executor is clearing its data folder.
 */
export const ERASURE_STEPS = ['records', 'history', 'copies', 'files', 'done'] as const;

export interface Erasure {
  id: string;
  requestedBy: string;
  requestedAt: number;
  /** Set if it is about all the data of this principal. */
  principalId?: string;
  /** Branches and snapshots go even if they hold work. */
  deletesBranches: boolean;
  /** Which of the sessions below the one that it is about stay, with the history that forks share. */
  keepsDescendants?: 'all' | 'all but helpers';
  step: (typeof ERASURE_STEPS)[number];
  finishedAt?: number;
}

/** A run in a session that stays. Its record is emptied at once, so this has what it takes to find the rest. */
export interface ErasedRun {
  runId: string;
  /** The id that it shares with its retries. */
  firstAttemptId: string;
  /** The names of the session's files that came with its task. */
  files: string[];
}

/** What is left to do in one session: all of it, or with `run` only that. */
export interface ErasureTask {
  sessionKey: string;
  /** The session's. */
  createdAt?: number;
  run?: ErasedRun;
}

/**
 * Something that has been erased, by which its copies are recognised. Session keys and principals' names can be used
 * again, so a mark covers only what was made up to its time.
 */
export type ErasureMark = [name: string, upTo: number];

export const FOR_ALL_TIME = Number.MAX_SAFE_INTEGER;

/** Runs, schedules and sessions are marked by their ids and keys, and these by a prefix. */
export const erasureMarks = {
  principal: (id: string) => `principal ${id}`,
  /** A queue that may have deliveries. */
  queue: (name: string) => `queue ${name}`,
  job: (queue: string, id: string) => `job ${queue} ${id}`,
  /** A root session whose stream may have events. */
  events: (sessionKey: string) => `events ${sessionKey}`,
  group: (name: string) => `group ${name}`,
};

/** The names of the jobs on `brood-spawn` that ask for an erasure, or about one. */
export const ERASURE_JOBS = ['deleteRun', 'deleteSession', 'deletePrincipalData', 'erasure'] as const;

/** Takes the place of the answer under an idempotency key, which stays used. */
export const ERASED = invalid(
  'erased',
  'This request was made before, and what came of it has been erased. To do it again, use a new idempotency key.',
);
