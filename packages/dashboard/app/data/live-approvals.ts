import type { ApprovalPage, ApprovalView } from '@brood/shared';
import { signal } from '@preact/signals';
import { read } from './api.ts';
import { requestsPath } from './approvals.ts';

/** The requests of a session and of those below it, kept up to date by its events. */
export class LiveApprovals {
  /** Oldest first. */
  readonly pending = signal<ApprovalView[]>([]);
  /** Those of the session itself that have ended, as far as they have been seen or loaded. */
  readonly ended = signal<ReadonlyMap<string, ApprovalView>>(new Map());
  readonly #sessionKey: string;
  readonly #pending = new Map<string, ApprovalView>();
  /** Those that were seen to end, in any of the sessions. */
  readonly #outcomes = new Map<string, ApprovalView>();
  readonly #loadedRuns = new Set<string>();

  constructor(sessionKey: string) {
    this.#sessionKey = sessionKey;
  }

  get(id: string): ApprovalView | undefined {
    return this.#pending.get(id) ?? this.#outcomes.get(id);
  }

  /** It shows from the next `publish`. */
  add(approval: ApprovalView): void {
    // Just after a snapshot, events can be older than what it showed.
    if (approval.status === 'pending') {
      if (!this.#outcomes.has(approval.id)) this.#pending.set(approval.id, approval);
      return;
    }
    // The event of an outcome has only the ids of the runs above.
    const { chain } = this.get(approval.id) ?? approval;
    this.#pending.delete(approval.id);
    this.#outcomes.set(approval.id, { ...approval, chain });
    if (approval.sessionKey === this.#sessionKey) this.#keep([approval]);
  }

  /** A snapshot is on its way, and anything may have ended since the last event. */
  reset(): void {
    this.#pending.clear();
    this.#loadedRuns.clear();
  }

  publish(): void {
    if (this.#pending.size > 0 || this.pending.peek().length > 0) this.pending.value = [...this.#pending.values()];
  }

  /** A snapshot has only those that are pending. */
  async loadEnded(runId: string): Promise<void> {
    if (this.#loadedRuns.has(runId)) return;
    this.#loadedRuns.add(runId);
    const page = await read<ApprovalPage>(requestsPath(runId)).catch(() => void this.#loadedRuns.delete(runId));
    if (page) this.#keep(page.approvals.filter(({ decidedAt }) => decidedAt));
  }

  #keep(approvals: ApprovalView[]): void {
    this.ended.value = new Map([...this.ended.peek(), ...approvals.map((one) => [one.id, one] as const)]);
  }
}
