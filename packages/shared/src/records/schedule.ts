/** What became of one tick of a schedule. */
export interface Tick {
  at: number;
  /** `skipped`: by the schedule's own settings. `refused`: by admission, as that spawn from its creator would have been. */
  outcome: 'started' | 'skipped' | 'refused';
  runId?: string;
  /** From its spawn's receipt. */
  warning?: string;
  code?: string;
  error?: string;
  /** The ticks from this time up to this one were missed, and have no run. */
  missedSince?: number;
}

/** A spawn that is made at each tick of a cron expression. */
export interface Schedule {
  id: string;
  /** Counts commits. */
  version: number;
  /** Its creator, with whose present rights each tick is admitted. */
  principalId: string;
  /** Who wrote its spawn for that guest, and whose rights say where its results may go. */
  via?: string;
  cron: string;
  timeZone: string;
  /** The body of an outside spawn. */
  spawn: Record<string, unknown>;
  overlap: 'skip' | 'allow';
  maxDelaySeconds?: number;
  /** The hash of the request that made it, if that had an idempotency key. */
  fingerprint?: string;
  createdAt: number;
  /** The first tick that has not been decided. Absent while it is paused. */
  nextAt?: number;
  lastTick?: Tick;
  /** The run of the last tick that started one. */
  lastRun?: { id: string; sessionKey: string };
}
