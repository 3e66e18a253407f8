// What a run has asked of a person. It is kept in the run, and so moves, and is deleted, with it.

/** What is asked. A new kind needs a member here, and whatever in the executor raises it and reads its outcome. */
export type ApprovalRequest =
  /**
   * `covers` says what allowing it for the tree would allow. Long `args` are dropped once it is settled, and are then
   * only in the transcript. `harness` is a call of one of a harness's own tools, and `host` the use of a host that the
   * sandbox does not allow, by the tool that is named.
   */
  | {
      kind: 'tool' | 'harness' | 'host';
      tool: string;
      args?: unknown;
      argsOmitted?: true;
      reason: string;
      covers: string;
    }
  | { kind: 'question'; question: string; choices?: string[] };

export const APPROVAL_STATUSES = ['pending', 'allowed', 'denied', 'answered', 'expired', 'withdrawn'] as const;

/** How a request ended. `expired`: nobody decided in time. `withdrawn`: its run no longer waits for it. */
export interface ApprovalOutcome {
  status: Exclude<(typeof APPROVAL_STATUSES)[number], 'pending'>;
  decidedAt: number;
  /** The principal who decided. */
  decidedBy?: string;
  scope?: 'once' | 'tree';
  /** What the model is told with a denial, or why the request was withdrawn. */
  message?: string;
  answer?: string;
}

export interface Approval {
  /** Counts from 1 within its run. */
  number: number;
  request: ApprovalRequest;
  /** The call that it keeps from being made, if any: its reply's position in the history, and its own in that reply. */
  call?: { reply: number; index: number };
  /** The attempt at the run's check that it keeps from being made, if any. */
  checkAttempt?: number;
  /** A digest of what is asked. Allowing it for the tree allows the requests that have the same. */
  subject?: string;
  /** Every rule that names the call lets a guest allow it. */
  guestMayAllow?: true;
  createdAt: number;
  expiresAt: number;
  /** Absent while it is pending. It is written once. */
  outcome?: ApprovalOutcome;
}

/** It was raised by a harness, command or download that is running, and is of no use once that has gone. */
export const isMidCall = ({ request: { kind } }: Approval): boolean => kind === 'harness' || kind === 'host';

/** The id names the run, so that an approval is found wherever its run is stored. */
export const approvalId = (runId: string, { number }: Pick<Approval, 'number'>): string => `${runId}.${number}`;

export function parseApprovalId(id: string): { runId: string; number: number } | undefined {
  const [, runId, number] = /^([0-9a-f-]{36})\.([1-9]\d{0,8})$/.exec(id) ?? [];
  return runId ? { runId, number: Number(number) } : undefined;
}

export const pendingApprovals = ({ progress }: { progress: { approvals?: Approval[] } }): Approval[] =>
  progress.approvals?.filter(({ outcome }) => !outcome) ?? [];
