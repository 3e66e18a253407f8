export interface PushReceipt {
  url: string;
  branch: string;
  head: string;
}

/** Pushing the branch of a clone's worktree. */
export interface Push {
  /** Identifies the request that is waiting to be carried out. */
  request?: string;
  /** The last push that succeeded. */
  last?: PushReceipt;
  /** Why the last request failed. */
  error?: string;
}
