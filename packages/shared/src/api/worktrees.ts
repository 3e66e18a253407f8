// Managed worktrees as the outside sees them.

import type { ManagedWorktree } from '../records/location.ts';
import type { Run } from '../records/run.ts';
import { isEnded, type RunStatus, type WorktreeReport } from '../records/run-state.ts';
import { createdWorktree, type Session } from '../records/session.ts';

export interface WorktreeView extends Partial<Pick<WorktreeReport, 'path' | 'branch' | 'base' | 'head' | 'diffstat'>> {
  sessionKey: string;
  label?: string;
  lastRunId?: string;
  lastRunStatus?: RunStatus;
  updatedAt: number;
  /** `removed` once its session is deleted. */
  status: ManagedWorktree['status'];
  snapshot?: string;
  profileId?: string;
}

export interface WorktreeDiff {
  patch: string;
  truncated: boolean;
  /** Why it is as of the last turn, although a run is at work in the worktree. */
  outdated?: string;
}

/** The provisioner's answer to a request for a worktree's changes. `at` is when it began to read them. */
export type LiveDiff = { at: number } & ({ diff: WorktreeDiff } | { error: string });

/** `head` and `diffstat` are as `lastRun` left them, and absent until it has ended. */
export function worktreeView(sessionKey: string, session: Session | undefined, lastRun: Run | undefined): WorktreeView {
  const ended = lastRun && isEnded(lastRun.state) ? lastRun.state : undefined;
  const created = createdWorktree(session);
  const { path, branch, base } = created?.checkout ?? ended?.worktree ?? {};
  return {
    sessionKey,
    label: session?.label,
    lastRunId: lastRun?.id ?? session?.lastRunId,
    lastRunStatus: lastRun?.state.status,
    updatedAt: session?.updatedAt ?? ended?.endedAt ?? 0,
    status: session?.worktree?.status ?? 'removed',
    path,
    branch,
    base,
    head: ended?.worktree?.head,
    diffstat: ended?.worktree?.diffstat,
    snapshot: created?.snapshot,
    profileId: session?.placement?.profileId,
  };
}
