import type { FastMode, Thinking } from '../config/model-schema.ts';
import type { ToolLayer } from './authority.ts';
import type { Check } from './check.ts';
import type { CreatedWorktree, ManagedWorktree, Placement, WorkingFolder } from './location.ts';
import type { SentMessage } from './mail.ts';
import type { Media } from './media.ts';
import type { Push } from './push.ts';
import type { Entry, Segment } from './transcript.ts';

export const QUEUE_MODES = ['steer', 'followup', 'collect', 'interrupt'] as const;
export type QueueMode = (typeof QUEUE_MODES)[number];

/** What was explicitly chosen or inherited. Whatever is absent takes the agent's or the model's default. */
export interface ModelSettings {
  model?: string;
  fallbacks?: string[];
  thinking?: Thinking;
  fastMode?: FastMode;
}

/** Sessions that share a lane take at most `limit` turns at once. */
export interface Lane {
  id: string;
  limit: number;
}

/** An entry in a session's queue of turns. */
export interface QueuedTurn {
  runId: string;
  /** Its fair-queueing key: the executors serve different flows round-robin. */
  flow: string;
  /** It has run before, and so goes ahead of runs that have not. */
  woken?: true;
  /** Its run's `startAt` has not come. It keeps its place, so that messages sent meanwhile run after its task. */
  delayed?: true;
  /** Orders it among the runs that have not. */
  priority?: number;
}

/** A conversation on a channel: a group or one person, and maybe a thread within it. */
export interface Conversation {
  channel: string;
  group?: string;
  peer?: string;
  thread?: string;
}

export interface Party {
  type: 'human' | 'agent';
  id: string;
  label: string;
}

export interface Note {
  text: string;
  from: string;
  media?: Media[];
  /** It was a message to a run that was cancelled before reading it. */
  sent?: SentMessage;
}

/** Which session this is, whose it is, and where it sits in its tree. */
interface SessionIdentity {
  key: string;
  /** Rises with each commit; 0 before the first. */
  version: number;
  kind: 'root' | 'hidden' | 'visible';
  agentId: string;
  /** Changes on reset. */
  incarnation: string;
  principalId: string;
  /** Who made it for that guest. */
  via?: string;
  /** The sessions above it, root first. */
  ancestors: string[];
  /** 0 for a root session. */
  depth: number;
  createdAt: number;
  updatedAt: number;
}

/** How lists and the dashboard show it. */
interface SessionLabels {
  label?: string;
  group?: string;
  creator?: Party;
  owner?: Party;
}

/** How its runs are configured, and what limits them. */
interface SessionRunOptions {
  settings: ModelSettings;
  sandboxed: boolean;
  /** Tool policy that was inherited or set by the spawn. */
  ceiling?: ToolLayer[];
  /** It was spawned for a restricted sender. */
  restricted?: true;
  /** Somebody answers its questions. This is fixed when it is made, so that its tools do not change. */
  attended?: true;
  /** Its prompt leaves out the workspace's AGENTS.md. */
  lightContext?: true;
  /** The id of the files that were attached to its spawn. */
  attachmentsId?: string;
  /** The timeout its spawn recorded. Present only in a child's first incarnation. */
  taskTimeoutSeconds?: number;
  check?: Check;
  lane?: Lane;
  /** It runs in an external harness, which knows it by this id once it has begun. */
  harness?: { sessionId?: string };
}

/** How messages reach it. */
interface SessionMessaging {
  queueMode?: QueueMode;
  conversation?: Conversation;
  /** Its thread stays bound to it after its task. */
  keepsThread?: true;
  /** It was spawned with `collect`: it runs once, and takes no messages. */
  collector?: true;
  /** It represents an MCP client, which cannot be woken, so its children's results wait until it asks for them. */
  passive?: true;
}

/** Where its tools run. With none of these, on the executor's host, in its agent's workspace. */
export interface SessionLocation {
  place?: WorkingFolder;
  /** The ids of the folders that it works in. Only a process that sees them all touches its files. */
  folders?: string[];
  /** The worktree that it owns. */
  worktree?: ManagedWorktree;
  /** The pushes of that worktree's branch. */
  push?: Push;
  /** The machine that it owns. Only a session with a worktree has one. */
  placement?: Placement;
  /** The placed session, itself or one above it, on whose machine its tools run. */
  machineOf?: string;
  /** The ended run whose work is being saved. No turn starts meanwhile. */
  savingRunId?: string;
  /** A message has come, which may name branches that have moved. Its turn waits until the worktree has them. */
  hasStaleRefs?: true;
}

/** Where its messages are stored. */
interface SessionHistory {
  /** Its history is `past` followed by its own transcript. */
  past: Segment[];
  transcriptId: string;
  /** How many segments of `past` belong to the session it was forked from. */
  inheritedSegments?: number;
  /** A fork shares its history, which must therefore outlive it. */
  forked?: true;
  /** The end of what its latest fork shares. Sessions of format 1 lack it. */
  sharedUpTo?: Pick<Segment, 'transcriptId' | 'to'>;
  /** Where in its history the current incarnation begins. */
  historyFrom: number;
  /** Where in its history the model's context begins. */
  contextFrom: number;
}

/** Its runs, and what is waiting for its next turn. */
interface SessionActivity {
  /** Its unfinished runs, oldest first. */
  open: string[];
  /** The first has the turn; the others wait for it. */
  turns: QueuedTurn[];
  lastRunId?: string;
  /** Context for its next turn. */
  notes?: Note[];
  /** The stop marks of runs that were stopped while another had the turn. */
  pendingMarks?: Entry[];
}

/** Archiving and deletion. */
interface SessionRetention {
  /** Absent: a persistent session is archived after the retention time, and any other never. */
  archiveAfterMs?: number;
  /** When it counts as archived, if it stays idle. That is set once its work is settled, and may lie ahead. */
  archivedAt?: number;
  /** Set on the tombstone of a deleted session: its former key. The tombstone's own key cannot be addressed. */
  remainsOf?: string;
  /** Set on a tombstone if the session was erased, and did not just expire. */
  erasureId?: string;
  /** This copy was read from the history database. */
  inHistory?: true;
}

/** Stored as one flat object. */
export interface Session
  extends SessionIdentity,
    SessionLabels,
    SessionRunOptions,
    SessionMessaging,
    SessionLocation,
    SessionHistory,
    SessionActivity,
    SessionRetention {}

/** It is kept for further messages, unlike a session made for one task. */
export const isPersistent = ({ kind, keepsThread, remainsOf }: Session): boolean =>
  remainsOf === undefined && (kind !== 'hidden' || keepsThread === true);

/** The key of a deleted session's tombstone, which is kept until it is purged. */
export const tombstoneKey = (name: string): string => `deleted:${name}`;

export const isTombstoneKey = (key: string): boolean => key.startsWith(tombstoneKey(''));

/** Its key follows from its agent, conversation or client, and not from a new id. */
export const hasReusableKey = ({ kind, key, remainsOf }: Session): boolean =>
  kind === 'root' && remainsOf === undefined && !/:dashboard:[0-9a-f-]{36}$/.test(key);

export const mainSessionKey = (agentId: string): string => `agent:${agentId}:main`;

export function conversationKey(agentId: string, { channel, group, peer = '', thread }: Conversation): string {
  const encode = (id: string) => encodeURIComponent(id.toWellFormed());
  const room = group === undefined ? `direct:${encode(peer)}` : `group:${encode(group)}`;
  return `agent:${agentId}:${channel}:${room}${thread === undefined ? '' : `:thread:${encode(thread)}`}`;
}

export const pastLength = (session: Session): number => session.past.reduce((sum, { from, to }) => sum + to - from, 0);

/** The stored segments that make up positions `from` to `to` of a session's history. */
export function segmentsOf(session: Session, from: number, to = Number.POSITIVE_INFINITY): Segment[] {
  const current = { transcriptId: session.transcriptId, from: 0, to: Number.POSITIVE_INFINITY };
  const segments: Segment[] = [];
  let offset = 0;
  for (const segment of [...session.past, current]) {
    const length = segment.to - segment.from;
    const [first, last] = [Math.max(from - offset, 0), Math.min(to - offset, length)];
    if (first < last) segments.push({ ...segment, from: segment.from + first, to: segment.from + last });
    offset += length;
  }
  return segments;
}

/** Its managed worktree, unless it has none or that is only requested so far. */
export const createdWorktree = (session: SessionLocation | undefined): CreatedWorktree | undefined =>
  session?.worktree?.status === 'requested' ? undefined : session?.worktree;

/** Its managed worktree is on disk. */
export const hasCheckout = ({ worktree }: Session): boolean =>
  worktree?.status === 'ready' || worktree?.status === 'removing';

/** Its worktree and its machine are to be removed as soon as possible. */
export function isDiscarded(session: Session): boolean {
  const { remainsOf, archiveAfterMs, archivedAt, updatedAt } = session;
  const { order, restoredAt } = createdWorktree(session) ?? {};
  // A restore holds until the session is used again, even if the archiving of its last use comes later.
  const cleanedUp = archiveAfterMs === 0 && archivedAt !== undefined && updatedAt > (restoredAt ?? 0);
  return remainsOf !== undefined || order === 'remove' || cleanedUp;
}
