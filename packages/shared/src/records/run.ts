import type { DeliverTo } from '../api/deliver-to.ts';
import type { Budget } from '../config/schema.ts';
import type { ProviderTrouble } from '../providers/status.ts';
import type { Authority } from './authority.ts';
import type { ModelSettings } from './session.ts';
import type { ToolCallRecords } from './tool-call.ts';
import type { Usage } from './usage.ts';

export interface OutsideRequester {
  kind: 'outside';
  deliverTo?: DeliverTo;
  metadata?: unknown;
  idempotencyKey?: string;
}

/** A session, and the run in it that asked. No run did when someone acted as the session from outside. */
export interface SessionRequester {
  kind: 'session';
  sessionKey: string;
  incarnation: string;
  runId?: string;
}

/** Who is owed the result. */
export type Requester = OutsideRequester | SessionRequester;

/** A tree's or a subtree's spending, named after the run at its top. */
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
  /** Who sent the task, when it is a message from another session or a channel. */
  from?: string;
  /** Facts for the model only, shown ahead of the task. */
  briefing?: string;
  taskName?: string;
  label?: string;
  createdAt: number;
  requester: Requester;
  /** Its place among the results owed to its requester. */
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
  /** The requester's counter that it occupies until it ends. */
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

export type Wait =
  /** `yielded` is false when the run ended its turn with results still owed. `results` is how many were owed then. */
  | { for: 'results'; until: 'all' | 'any'; yielded: boolean; results: number }
  | { for: 'message'; deadline: number }
  | MidTurnWait;

/** `model` is the one whose trouble is the `cause`, and `parkedAt` when the run last left its executor. */
type ProviderWait = { for: 'provider'; model: string; parkedAt: number } & ProviderTrouble;

/** What a run waits for in the middle of a turn. */
export type ParkReason =
  /** Tool calls that wait for other runs, or for a queue worker. */
  | { for: 'calls'; deadline: number }
  | (ProviderWait & { deadline: number })
  /** Other calls' reservations to be settled, which they always are. */
  | { for: 'budget'; deadline?: undefined }
  /** The worktree or machine of another session, in which it works. */
  | { for: 'machine'; deadline: number };
export type MidTurnWait = ParkReason & { turn: TurnClock };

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

/** What a turn has used up, which survives a change of executor. */
export interface TurnClock {
  spentMs: number;
  modelCalls: number;
  /** It ends a wait that the model asked for. */
  asked?: true;
  /** Its replies go to no channel. */
  private?: true;
  /** It has already said something to its conversation. */
  replied?: true;
  /** Its last replies were no use: how many in a row, and the text of an answer that the output limit cut off. */
  faults?: { count: number; unfinished?: string };
  /** Kept from a failed call on: fingerprints of the `recent` steps, up to the reply at `position`, and how many in a row were not new. */
  repeats?: { position: number; recent: string[]; count: number; sinceFailure: number };
  /** Its background commands that are running or uncollected. */
  background?: CommandNote[];
  /** Commands that went with an executor, until the model has been told. */
  lostCommands?: CommandNote[];
}

/** A command, as the model is told of it. `status` and `output` are known only if its executor saw it end. */
export interface CommandNote {
  sessionId: string;
  command: string;
  status?: string;
  output?: string;
}

export interface Reservation {
  tokens: number;
  usd: number;
}

export type Outcome = { status: 'done' } | { status: 'failed' | 'timeout' | 'cancelled'; code: string; error: string };

export interface WorktreeReport {
  path: string;
  branch: string;
  base: string;
  head?: string;
  diffstat?: { files: number; insertions: number; deletions: number };
  /** What the branch or the checkout lacks, and why. */
  error?: string;
}

export type Ended = Outcome & {
  endedAt: number;
  /** Results and messages that still come for it start a new run in its session. */
  handsOn?: true;
  /** It was stopped in a private turn. */
  private?: true;
  /** Its worktree is being saved, and its result follows that. */
  saving?: true;
  worktree?: WorktreeReport;
};

export type RunState =
  | {
      status: 'queued';
      /** The wait it was woken from. */
      after?: Wait;
      /** The turn it goes on with. `cutShort`: tool calls may have been in flight. */
      resumes?: TurnClock & { cutShort?: true };
    }
  | {
      status: 'running';
      since: number;
      /** As it stood at `since`, but for the calls made. */
      turn: TurnClock;
      /** Takeovers since its last finished step. */
      takeovers: number;
      reserved?: Reservation;
    }
  | { status: 'waiting'; wait: Wait }
  | Ended;

export type RunStatus = RunState['status'];

/** What a run has done so far. */
export interface Progress {
  startedAt?: number;
  usage: Usage;
  stalled?: StalledCall;
  /** It has asked for the worktree or machine that it shares to be brought back, at this time. */
  askedFor?: { kind: 'worktree' | 'machine'; at: number };
  /** It has read some of its mail. */
  hasRead?: true;
  calls?: ToolCallRecords;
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
  retriedBy?: string;
}

export interface Delivery {
  status: 'not_required' | 'pending' | 'delivered' | 'failed';
  /** Why it failed, or why it is still pending. */
  error?: string;
}

export interface Run {
  id: string;
  /** Counts commits; 0 before the first. */
  version: number;
  spec: RunSpec;
  state: RunState;
  progress: Progress;
  delivery: Delivery;
}

export const isEnded = (state: RunState): state is Ended => 'endedAt' in state;

/** Ended, with nothing left to add to its result. */
export const isFinal = ({ state }: Run): boolean => isEnded(state) && !state.saving;

export const isPaused = ({ state }: Run): boolean => state.status === 'waiting' && state.wait.for === 'message';

/** The sessions that may steer and cancel it. */
export function controllersOf({ spec: { ancestors, requester } }: Run): string[] {
  const outsideTree = requester.kind === 'session' && !ancestors.includes(requester.sessionKey);
  return outsideTree ? [...ancestors, requester.sessionKey] : ancestors;
}

/** The account that begins at this run, if one does. A retry has that of its first attempt. */
export function ownAccount({ id, spec: { accounts, firstAttempt } }: Run): Account | undefined {
  const account = accounts.at(-1);
  return account?.id === (firstAttempt?.id ?? id) ? account : undefined;
}

export const treeIdOf = (run: Run): string => run.spec.accounts[0]?.id ?? run.id;
