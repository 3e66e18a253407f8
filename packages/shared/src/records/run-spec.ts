// The part of a run that is fixed when it is admitted.
import type { DeliverTo } from '../config/deliver-to.ts';
import type { Budget } from '../config/schema.ts';
import type { Authority } from './authority.ts';
import type { Media } from './media.ts';
import type { ModelSettings } from './session.ts';

export interface OutsideRequester {
  kind: 'outside';
  deliverTo?: DeliverTo;
  metadata?: unknown;
  /** Only in a summary: it has metadata that is too long for one. */
  metadataOmitted?: true;
  idempotencyKey?: string;
}

/** A session, and the run in it that asked. No run did when someone acted as the session from outside. */
export interface SessionRequester {
  kind: 'session';
  sessionKey: string;
  incarnation: string;
  runId?: string;
}

/** Who the result is delivered to. */
export type Requester = OutsideRequester | SessionRequester;

/** The budget of a tree or a subtree. Its id is that of the run at the top. */
export interface Account extends Budget {
  id: string;
}

/** What never changes about a run. */
export interface RunSpec {
  sessionKey: string;
  incarnation: string;
  agentId: string;
  /** The sessions above its own, root first. */
  ancestors: string[];
  /** The runs that led to it, first to last. */
  lineage: string[];
  /** A `child` is a delegated task; a `root` run answers in a conversation of its own. */
  kind: 'root' | 'child';
  /** `results`: started to receive what no live run was waiting for. */
  origin: 'spawn' | 'message' | 'results';
  /** It was admitted in the commit that made its session. */
  first?: true;
  task: string;
  /** `task` is only its beginning, as a long one is read from the store unless all of it is asked for. */
  taskIsCut?: true;
  /** The images and PDFs that came with the task. */
  media?: Media[];
  /** Who sent the task, when it is a message from another session or a channel. */
  from?: string;
  /** The id of the message that is its task, if that was first sent to another run. Otherwise it is the run's own id. */
  messageId?: string;
  /** Facts for the model only, shown ahead of the task. */
  briefing?: string;
  taskName?: string;
  label?: string;
  createdAt: number;
  /** It does not start before this time. A scheduled run has its tick's. */
  startAt?: number;
  scheduleId?: string;
  requester: Requester;
  /** Sorts the results that are delivered to its requester together. */
  order: number;
  /** Its result is delivered in a private turn. */
  private?: true;
  /** Later messages sent with `collect` are merged into it until it starts. */
  collecting?: true;
  /** Its replies go to a thread of its own. */
  inThread?: true;
  /** Its harness's progress is relayed to its requester. */
  streamsToParent?: true;
  /** The group of a collector. */
  groupId?: string;
  /** The spawner's counter of unfinished children, in which it counts until it ends. */
  slot?: string;
  cleanup?: 'delete';
  outputSchema?: Record<string, unknown>;
  authority: Authority;
  /** Overrides for this run only. */
  settings?: ModelSettings;
  /** As in BullMQ, lower goes first, and absent is 0. Its descendants inherit it. */
  priority?: number;
  /** Its spawn had files attached. */
  hasAttachments?: true;
  retryOf?: string;
  /** The run that a retry, and any retries before it, go back to. */
  firstAttempt?: { id: string; createdAt: number };
  /** A retry whose request is in the transcript already, and the kind of turn that it goes on with. */
  continues?: 'public' | 'private';
  /** 0: none. */
  timeoutSeconds: number;
  /** The tree's account, then that of each budgeted subtree it is in. */
  accounts: Account[];
}
