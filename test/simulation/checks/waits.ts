// When nothing is left to do, every unfinished run has a reason to be so. A timeout would hide a lost wake; this does not.
import { isEnded, isFinal, pendingApprovals, type Run } from '@brood/shared';
import type { Commit } from '../store/database.ts';
import type { World } from '../world.ts';
import { broken } from './violation.ts';

export class Waits {
  readonly #world: World;
  /** What each run's calls last waited for. */
  readonly #awaited = new Map<string, { runIds: string[]; count: number }[]>();
  readonly #cancelled = new Set<string>();
  /** For each retry, the runs above it that had ended before it. */
  readonly #endedBefore = new Map<string, string[]>();

  constructor(world: World) {
    this.#world = world;
  }

  onCommit({ effects }: Commit): void {
    const waits = effects.filter(({ type }) => type === 'awaitRuns');
    if (waits.length > 0) this.#awaited.set(waits[0].runId, waits);
  }

  /** Someone has been told that this run is cancelled. */
  onCancelled(id: string): void {
    const { state } = this.#world.checker.runs.get(id);
    isEnded(state) || broken(`cancel: that of ${id} was acknowledged, and it is ${state.status}`);
    this.#cancelled.add(id);
  }

  /** A stop need not reach a retry that is asked for after it. A cancel may have taken effect and not been answered yet. */
  onRetry({ id, spec: { lineage } }: Run): void {
    const hasEnded = (above: string) => isEnded(this.#world.checker.runs.get(above).state);
    this.#endedBefore.set(id, lineage.filter(hasEnded));
  }

  atRest(): void {
    const { db, checker } = this.#world;
    const stopsDescendants = (id: string) => {
      const { spec, state } = checker.runs.get(id);
      return this.#cancelled.has(id) || (spec.kind === 'child' && isEnded(state) && state.status !== 'done');
    };
    for (const run of db.unfinished()) {
      const spared = [...run.spec.lineage, run.id].flatMap((id) => this.#endedBefore.get(id) ?? []);
      const stopped = run.spec.lineage.find((id) => stopsDescendants(id) && !spared.includes(id));
      !stopped || broken(`cancel: ${run.id} lives on below ${stopped}, which was stopped`);
      const { status, wait } = run.state;
      this.#mayWait(run) ||
        broken(`progress: ${run.id} is ${status}${wait ? ` for ${wait.for}` : ''} without a reason`);
    }
  }

  #mayWait({ id, spec, state: { status, wait } }: Run): boolean {
    const { db, checker } = this.#world;
    if (status === 'running') return false;
    const holdsTurn = ({ state }: Run) => state.wait?.turn || state.wait?.for === 'start';
    if (status === 'queued')
      return db.unfinished().some((other) => other.spec.sessionKey === spec.sessionKey && holdsTurn(other));
    if (wait.for === 'start') return db.agendas.timers.get(`wake ${id}`)?.at === spec.startAt;
    // It waits in a queue that is held up, or for a delay of its own to pass.
    if (wait.for === 'provider')
      return db.providers.isQueued(id) || db.agendas.timers.get(`wake ${id}`)?.at < wait.deadline;
    if (wait.for === 'approval') {
      const deadlines = pendingApprovals(db.runs.get(id)).map(({ expiresAt }) => expiresAt);
      return deadlines.length > 0 && db.agendas.timers.get(`wake ${id}`)?.at <= Math.min(...deadlines);
    }
    if (wait.for === 'budget') return db.agendas.timers.has(`wake ${id}`);
    const inbox = db.mail.inboxes.of(id);
    if (inbox.some(({ kind }) => kind !== 'result')) return false;
    if (wait.for === 'message') return true;
    if (wait.for === 'calls') {
      const isOver = ({ runIds, count }) => runIds.filter((one) => isFinal(checker.runs.get(one))).length >= count;
      return !this.#awaited.get(id).some(isOver);
    }
    const hasPendingResult = ({ spec, delivery }: Run) => spec.requester.runId === id && delivery.status === 'pending';
    return db.unfinished().some(hasPendingResult) && (wait.until === 'all' || inbox.length === 0);
  }
}
