// Settled work, in the form in which it moves between Redis and the history database.

import { invalid } from '../refusal.ts';
import type { Ledger } from './ledger.ts';
import type { Run } from './run.ts';
import type { RunStatus } from './run-state.ts';
import type { Session } from './session.ts';
import type { UsageRow } from './usage.ts';

export interface MovedRun {
  /** With its whole task. */
  run: Run;
  /** The store's own record of when it waited. */
  timeline: string[];
  /** The values of its `SUMMARY_FIELDS`, if those are all of it. They are copied, which saves serialising it again. */
  fields?: string[];
}

export interface MovedSession {
  session: Session;
  /** The number of entries in its own transcript. */
  length: number;
  /** How many collectors each of its named groups has had. */
  counters: Record<string, number>;
}

/** Consecutive entries of a transcript, each as JSON. */
export interface MovedEntries {
  transcriptId: string;
  principalId: string;
  from: number;
  lines: string[];
}

/** Attachments, an image or a diff. A session's files are stored under the id of its transcript. */
export interface MovedFile {
  transcriptId: string;
  principalId: string;
  name: string;
  data: string;
}

export interface MovedAnswer {
  key: string;
  json: string;
  expiresAt: number;
}

/** What Redis had counted when the mover of this epoch set it aside. */
export interface MovedUsage {
  epoch: number;
  rows: UsageRow[];
}

/** One transaction of the history database. Writing it twice is the same as writing it once. */
export interface HistoryBatch {
  runs: (MovedRun & { model?: string })[];
  sessions: MovedSession[];
  ledgers: Map<string, Ledger>;
  entries: MovedEntries[];
  files: MovedFile[];
  answers: MovedAnswer[];
  usage?: MovedUsage;
  deletedRuns: string[];
  deletedSessions: string[];
  /** With their files. */
  deletedTranscripts: string[];
  /** Their sessions are deleted, and they stay for the forks that share them. */
  orphanedTranscripts: string[];
  /** No fork in Redis shares them. Those that are orphaned are deleted, unless a fork in the database does. */
  releasedTranscripts: string[];
  /** The ends of orphaned transcripts, which no fork shares. */
  deletedEntries: { transcriptId: string; from: number }[];
  deletedFiles: Pick<MovedFile, 'transcriptId' | 'name'>[];
}

export const emptyBatch = (): HistoryBatch => ({
  runs: [],
  sessions: [],
  ledgers: new Map(),
  entries: [],
  files: [],
  answers: [],
  deletedRuns: [],
  deletedSessions: [],
  deletedTranscripts: [],
  orphanedTranscripts: [],
  releasedTranscripts: [],
  deletedEntries: [],
  deletedFiles: [],
});

/** The transcripts that a fork shares with the sessions above it. */
export const sharedTranscripts = ({ past, inheritedSegments = 0 }: Session): string[] => [
  ...new Set(past.slice(0, inheritedSegments).map(({ transcriptId }) => transcriptId)),
];

/** A place in a list that is sorted by creation. */
export interface ListPosition {
  createdAt: number;
  id: string;
}

export interface RunFilter {
  principalId?: string;
  status?: RunStatus;
  sessionKey?: string;
  treeId?: string;
  agentId?: string;
}

export interface SessionFilter {
  principalId?: string;
  agentId?: string;
  group?: string;
  /** `listed`: any but hidden ones. */
  kind?: Session['kind'] | 'listed';
  hasWorktree?: true;
  /** The list is in the order of last use, and not of creation. Only sessions that are not hidden are listed so. */
  byUse?: boolean;
  /** It was last used before this time. */
  idleSince?: number;
}

/** The history database cannot be reached. Unlike a refusal, this is never recorded as a request's answer. */
export class HistoryUnavailable extends Error {
  readonly refusal = invalid(
    'unavailable',
    'This needs the history database, which is not available. Try again later, under the same idempotency key if you gave one.',
  );
}

/** A `catch` handler for whoever can do without the database. */
export const ifHistoryUnavailable =
  <T>(fallback: T) =>
  (error: unknown): T => {
    if (error instanceof HistoryUnavailable) return fallback;
    throw error;
  };
