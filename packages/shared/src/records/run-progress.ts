import type { Approval } from './approval.ts';
import type { Authority } from './authority.ts';
import type { CheckResult } from './check.ts';
import type { ToolCallRecords } from './tool-call.ts';
import type { Usage } from './usage.ts';

/** What a run has done so far. */
export interface Progress {
  startedAt?: number;
  usage: Usage;
  /** The one that answered last, or until then the one that it is to call. A run of release 251118b may have none. */
  model?: string;
  stalled?: StalledCall;
  blocked?: Blocked;
  /** It has asked for the worktree or machine that it shares to be brought back, at this time. */
  askedFor?: { kind: 'worktree' | 'machine'; at: number };
  /** It has read some of its mail. */
  hasRead?: true;
  /** It was interrupted, woken or kept from ending for a message in its inbox, which must therefore stay there. */
  goesOnForMessage?: true;
  calls?: ToolCallRecords;
  /** All that it has asked of a person, oldest first. A summary may lack them. */
  approvals?: Approval[];
  /** When the first of those that are pending expires. */
  approvalDeadline?: number;
  /** In the first run of a tree: the subjects of the requests that have been allowed for all of it. */
  allowedForTree?: string[];
  /** Its machine is not ready, so it has not been given its task, nor its spawn a receipt. */
  undispatched?: true;
  /** The harness's session in which its prompt was sent. */
  harnessSessionId?: string;
  /** What it said when it last ended a turn. */
  answer?: string;
  /** What it has said since. */
  draft?: string;
  /** The start of a reply that broke off. It goes into the transcript if the run stops before a whole one comes. */
  cutReply?: { model: string; text: string };
  /** Handed back at its next wake. */
  yieldNote?: string;
  /** Its conversation has been told that it is waiting. */
  acknowledged?: true;
  /** How many sessions have passed on the message that it acts on. */
  hops?: number;
  /** The others who have steered it. */
  participants?: Authority[];
  structured?: { value: unknown } | { error: string; attempts: number };
  check?: CheckResult;
  retriedBy?: string;
  /** Nobody is shown it, and its next move removes it from Redis and from the history database. */
  deleted?: true;
}

/** No live process has what the work needs. It stays on its agenda, for the first that has. */
export interface Blocked {
  for: 'folder' | 'configuration';
  reason: string;
}

/** The runs that wait for a permit to call one model. `limit` is its provider's on calls in flight. */
export interface ProviderQueue {
  provider: string;
  model: string;
  limit?: number;
}

/** How often in a row one request has failed on one model. */
export interface CallFailures {
  /** For the provider's own reasons. */
  refusals?: number;
  /** While the provider answered other requests. */
  errors?: number;
  /** The last error, once the model has been given up on. */
  final?: string;
}

/** A model call that has not gone through yet. */
export interface StalledCall {
  since: number;
  /** By model. */
  failures?: Record<string, CallFailures | undefined>;
  queues?: ProviderQueue[];
}
