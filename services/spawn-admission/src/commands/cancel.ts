import {
  type Change,
  cancelled,
  type EndOptions,
  endRun,
  inChunks,
  isEnded,
  keepStreamedText,
  type Outcome,
  REVOKED,
  type Run,
  type StreamedText,
} from '@brood/shared';
import type { Store } from '@brood/store';

/** Enough to fill a batch of commits, without holding a whole tree's records twice. */
const CANCELS_AT_ONCE = 500;

/** Cancels a run, if it has not ended, and has its descendants cancelled even if it has. */
export async function cancelRun(store: Store, change: Change, run: Run, outcome: Outcome): Promise<void> {
  const [session] = await Promise.all([
    isEnded(run.state) ? undefined : store.records.session(run.spec.sessionKey),
    store.streamed.keep(change, [run]),
  ]);
  if (session) endRun(change, session, run, outcome, { descendants: 'stop' });
  else change.add({ type: 'enqueue', kind: 'stop', id: run.id });
}

/** A test for descendants of these runs. A spawn made from outside as a sub-agent's session descends from that sub-agent's task. */
export function descendsFrom(above: Run[]): (run: Run) => boolean {
  const ids = new Set(above.map(({ id }) => id));
  const sessions = new Set(above.flatMap(({ spec }) => (spec.origin === 'spawn' ? spec.sessionKey : [])));
  return ({ spec: { lineage, origin, ancestors } }) =>
    lineage.length > 0 ? lineage.some((id) => ids.has(id)) : origin === 'spawn' && sessions.has(ancestors.at(-1) ?? '');
}

/**
 * One commit per session, so that a busy run can delay only its own cancel. The newest go first, so that no queued
 * run starts in the slot of one that has just been cancelled.
 */
async function cancelEach(
  store: Store,
  runs: Run[],
  outcome: Outcome,
  optionsOf = (_: Run): EndOptions => ({ descendants: 'stop' }),
): Promise<void> {
  const newestFirst = runs.toSorted((a, b) => b.spec.createdAt - a.spec.createdAt || b.spec.order - a.spec.order);
  const bySession = [...Map.groupBy(newestFirst, ({ spec }) => spec.sessionKey)];
  const cancelIn = ([key, own]: [string, Run[]], streamed: Map<string, StreamedText>) =>
    store.transact(async (change) => {
      const ids = own.map(({ id }) => id);
      const [session, current] = await Promise.all([store.records.session(key), store.records.runs(ids)]);
      if (!session) return;
      for (const run of current) {
        keepStreamedText(change, run, streamed.get(run.id));
        endRun(change, session, run, outcome, optionsOf(run));
      }
    });
  for (const batch of inChunks(bySession, CANCELS_AT_ONCE)) {
    const streamed = await store.streamed.of(batch.flatMap(([, own]) => own));
    await Promise.all(batch.map((one) => cancelIn(one, streamed)));
  }
}

export class Canceller {
  readonly #store: Store;
  readonly #stopping = new Map<string, Promise<void>>();

  constructor(store: Store) {
    this.#store = store;
  }

  /** Resolves when these runs and all their descendants have ended. */
  async cancel(runs: Run[], outcome: Outcome): Promise<void> {
    await cancelEach(this.#store, runs, outcome);
    await Promise.all(runs.map(({ id }) => this.stopDescendants(id)));
  }

  /** Resolves when no descendant of the run is left unfinished. The work item and a caller who waits share the work. */
  stopDescendants(runId: string): Promise<void> {
    const stopping = this.#stopping.get(runId) ?? this.#stop(runId).finally(() => this.#stopping.delete(runId));
    this.#stopping.set(runId, stopping);
    return stopping;
  }

  async #stop(runId: string): Promise<void> {
    const { records, indexes } = this.#store;
    const top = await records.run(runId);
    if (!top) return;
    const { sessionKey } = top.spec;
    const why =
      top.state.status === 'failed' || top.state.status === 'timeout' ? `ended: ${top.state.status}` : 'was cancelled';
    const outcome = cancelled('ancestor_ended', `The run ${runId}, which it worked for, ${why}.`);
    // A run that was asked for in another tree has descendants that this session's index does not list.
    const isElsewhere = ({ spec }: Run) => !spec.ancestors.includes(sessionKey);
    // A descendant can spawn until it is cancelled, so look again until there are none.
    for (let stopped = [top]; ; ) {
      const live = (await indexes.activeRuns(sessionKey)).filter(descendsFrom(stopped));
      if (live.length === 0) return;
      await cancelEach(this.#store, live, outcome, (run) => ({
        // What this work item could not find again after a crash gets a work item of its own.
        descendants: isElsewhere(run) || !run.spec.lineage.includes(runId) ? 'stop' : 'abandon',
        unannounced: run.spec.requester.kind === 'session',
      }));
      await Promise.all(live.filter(isElsewhere).map(({ id }) => this.stopDescendants(id)));
      stopped = stopped.concat(live);
    }
  }

  async stopPrincipal(principalId: string): Promise<void> {
    for (;;) {
      const live = await this.#store.indexes.someOfBacklog(principalId, 20 * CANCELS_AT_ONCE);
      if (live.length === 0) return;
      await cancelEach(this.#store, live, REVOKED);
    }
  }
}
