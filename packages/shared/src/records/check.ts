/** A command that must succeed before a session's run is done. */
export interface Check {
  command: string;
  /** Relative to the session's working folder. */
  workdir?: string;
  /** It is the project's, and not the spawn's. */
  ofProject?: true;
}

/** How a run's check went the last time. */
export interface CheckResult {
  command: string;
  /** `skipped`: the check is the project's, and the run may not run commands. */
  status: 'passed' | 'failed' | 'skipped';
  /** How often it has run. */
  attempts: number;
  /** The end of what a failed one printed. */
  output?: string;
}
