// A run's state machine: queued, running, waiting or ended.

import type { ProviderWaitReason } from '../providers/status.ts';
import type { RunCode } from './run-codes.ts';
import type { Account } from './run-spec.ts';

export type Wait =
  /** `yielded` is false when the run ended its turn with results outstanding. `results` is how many were outstanding then. */
  | { for: 'results'; until: 'all' | 'any'; yielded: boolean; results: number }
  | { for: 'message'; deadline: number; question?: string }
  /** Its `startAt`, which is the `deadline`. */
  | { for: 'start'; deadline: number }
  | MidTurnWait;

/** `model` is the one that the `cause` is about, and `parkedAt` when the run last left its executor. */
export type ProviderWait = { for: 'provider'; model: string; parkedAt: number; deadline: number } & ProviderWaitReason;

/** What a run waits for in the middle of a turn. */
export type ParkReason =
  /** Tool calls that wait for other runs, or for a queue worker. */
  | { for: 'calls'; deadline: number }
  /** A person's decision on a tool call, or answer to a question. */
  | { for: 'approval'; deadline: number }
  | ProviderWait
  /** Budget that other calls have reserved. It needs no deadline, since every reservation is released. */
  | { for: 'budget'; deadline?: undefined }
  /** The history database, which has something that it needs. */
  | { for: 'history'; deadline?: undefined }
  /** The worktree or machine of another session, in which it works. */
  | { for: 'machine'; deadline: number };
export type MidTurnWait = ParkReason & { turn: TurnState };

/** A turn's time, counters and flags, which survive a change of executor. */
export interface TurnState {
  spentMs: number;
  modelCalls: number;
  /** It follows a `sessions_yield`, so all mail is due at its start. */
  asked?: true;
  /** Its replies go to no channel. */
  private?: true;
  /** It has already said something to its conversation. */
  replied?: true;
  /** Its last replies were unusable: how many in a row, and the text of an answer that the output limit cut off. */
  faults?: { count: number; unfinished?: string };
  /** Kept from a failed call on: fingerprints of the `recent` steps, up to the reply at `position`, and how many in a row were not new. */
  repeats?: { position: number; recent: string[]; count: number; sinceFailure: number };
  /** The model has answered, and its check is under way. */
  checking?: true;
  /** Its background commands that are running or uncollected. */
  background?: CommandSummary[];
  /** Commands that were lost with an executor, kept until the model has been told. */
  lostCommands?: CommandSummary[];
}

/** A command, as the model is told of it. `status` and `output` are known only if its executor saw it end. */
export interface CommandSummary {
  sessionId: string;
  command: string;
  status?: string;
  output?: string;
}

export interface Reservation {
  tokens: number;
  usd: number;
  /** Its principal's account. A call is charged to the period in which it began. */
  period?: Account;
}

export type Outcome =
  | { status: 'done' }
  /** `resetsAt`: it was its principal's cap that stopped it, and not a budget of its tree. */
  | { status: 'failed' | 'timeout' | 'cancelled'; code: RunCode; error: string; resetsAt?: number };

export interface WorktreeReport {
  path: string;
  branch: string;
  /** The guest's own repository, if that is where the branch is. */
  repository?: string;
  base: string;
  head?: string;
  diffstat?: { files: number; insertions: number; deletions: number };
  /** What else to know before merging, such as that there is no branch. */
  note?: string;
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
  /** The checkout that is being saved. */
  checkoutPath?: string;
  worktree?: WorktreeReport;
};

export type RunState =
  | {
      status: 'queued';
      /** The wait it was woken from. */
      after?: Wait;
      /** The turn it goes on with. `cutShort`: tool calls may have been in flight. */
      resumes?: TurnState & { cutShort?: true };
      /** It was woken only to probe a provider that refuses every call, so it is still shown in this wait. */
      probes?: ProviderWait;
    }
  | {
      status: 'running';
      since: number;
      /** Its `spentMs` is as of `since`; the other fields are current. */
      turn: TurnState;
      /** Takeovers since its last finished step. */
      takeovers: number;
      reserved?: Reservation;
    }
  | { status: 'waiting'; wait: Wait }
  | Ended;

export type RunStatus = RunState['status'];

export const isEnded = (state: RunState): state is Ended => 'endedAt' in state;
