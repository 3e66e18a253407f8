// The fleet as the outside sees it.
import type { ProviderStatus } from '../providers/status.ts';
import type { WaitingFor } from '../records/run.ts';
import type { Blocked } from '../records/run-progress.ts';

export interface ConfigStatus {
  /** Equal for processes that have the same configuration, secrets aside. */
  id: string;
  loadedAt: number;
  /** Why the last reload was refused, which left this configuration in force. */
  error?: string;
  /** Settings that have changed in the file, and take effect only at a start. */
  needsRestart?: string[];
}

export interface FolderView {
  id: string;
  path: string;
}

export interface MemberView {
  id: string;
  name: string;
  host: string;
  /** How many items each is working on. */
  services: Partial<Record<string, number>>;
  heardAt: number;
  version: string;
  /** With the names of what it has, by kind: `agent`, `model`, `tool` and so on. */
  config: ConfigStatus & { names: Partial<Record<string, string[]>> };
  /** Its data folder, and then the workspaces and projects that it sees. */
  folders: FolderView[];
}

export interface RunCountsView {
  queued: number;
  running: number;
  waiting: number;
  waitingFor: Partial<Record<WaitingFor, number>>;
  /** Ended runs whose queue or webhook has failed to take their results. */
  stuckDeliveries: number;
}

export interface FleetView {
  now: number;
  runs: RunCountsView;
  members: MemberView[];
  /** How many items are ready for each service. */
  depths: Partial<Record<string, number>>;
  /** Work that waits for a process which is not there. */
  blocked: (Blocked & { service: string; count: number })[];
  /** The models that are throttled, or that runs wait for. */
  providers: ProviderStatus[];
}

export interface Quantiles {
  p50: number;
  p90: number;
}

/** The runs that ended in one interval. */
export interface ActivityBucket {
  at: number;
  done: number;
  failed: number;
  timeout: number;
  cancelled: number;
  /** From admission to first start, and from there to the end, over a sample. */
  queuedMs?: Quantiles;
  durationMs?: Quantiles;
}

export interface ActivityView {
  bucketMs: number;
  buckets: ActivityBucket[];
}

/** One line of `brood doctor`. */
export interface Finding {
  check: string;
  /** Only `fail` makes the command fail. */
  status: 'ok' | 'warn' | 'fail';
  detail: string;
  fix?: string;
}

export interface ChecksView {
  /** One that did not answer has no `findings`. */
  members: (MemberView & { findings?: Finding[] })[];
}

export interface ReloadView {
  members: (MemberView & { outcome: 'reloaded' | 'refused' | 'no_answer' })[];
}
