// The first step of an erasure: finds all that it covers, and commits each run and session by itself. Whatever leads to
// more is first recorded as a task, so after a crash the step can begin again.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Change,
  DAY_MS,
  type ErasedRun,
  type Erasure,
  type ErasureTask,
  eraseFromSession,
  FOR_ALL_TIME,
  firstAttemptId,
  isEnded,
  MOVE_DELAY_MS,
  type Run,
  Semaphore,
  type Session,
} from '@brood/shared';
import type { Claim, Store } from '@brood/store';
import type { Canceller } from '../commands/cancel.ts';
import { removeSchedule } from '../schedules/revise.ts';
import { removeRecord, removeRun, removeSession } from './remove.ts';
import { removeContents, removePinnedFiles } from './remove-contents.ts';

/** Each reads whole runs, which may be megabytes. */
const COMMITS_AT_ONCE = 32;
/** A record passes through Redis to be deleted. This bounds how many wait there for the mover. */
const MAX_AWAITING_MOVER = 4000;

const hasReported = ({ state, delivery }: Run): boolean =>
  isEnded(state) && delivery.status !== 'pending' && delivery.status !== 'failed';

/** A fork and a visible session are conversations of their own, which outlive their parent. */
const isIdleHelperOf = (parentKey: string, child: Session | undefined): boolean =>
  child?.ancestors.at(-1) === parentKey &&
  child.kind === 'hidden' &&
  !child.inheritedSegments &&
  child.open.length === 0;

export class RecordRemoval {
  readonly #store: Store;
  readonly #canceller: Canceller;
  readonly #erasure: Erasure;
  readonly #claim: Claim;
  readonly #signal: AbortSignal;
  readonly #commits = new Semaphore(COMMITS_AT_ONCE);
  #commitsSinceCount = 0;

  constructor(store: Store, canceller: Canceller, erasure: Erasure, claim: Claim, signal: AbortSignal) {
    this.#canceller = canceller;
    this.#store = store;
    this.#erasure = erasure;
    this.#claim = claim;
    this.#signal = signal;
  }

  async run(): Promise<void> {
    const { principalId } = this.#erasure;
    if (principalId !== undefined) await this.#removePrincipalData(principalId);
    await this.#doTasks();
  }

  async #removePrincipalData(principalId: string): Promise<void> {
    const { records, erased, schedules } = this.#store;
    const { id: erasureId, requestedAt } = this.#erasure;
    // Schedules go first, so that no tick starts a run that the search would miss.
    await this.#each(erased.work.schedules(), (id) =>
      this.#commit(async (change) => {
        const schedule = await schedules.find(id);
        if (!schedule || schedule.createdAt > requestedAt) return;
        if ((schedule.spawn.principal ?? schedule.principalId) !== principalId) return;
        removeSchedule(change, schedule);
        change.add({ type: 'noteErased', erasureId, marks: [[id, FOR_ALL_TIME]] });
      }),
    );
    const isOwn = (session?: Session) => session?.principalId === principalId && session.createdAt <= requestedAt;
    for await (const keys of erased.work.sessionsOfPrincipal(principalId)) {
      await this.#each([keys], async (key) => isOwn(await records.session(key)) && this.#removeSession(key));
      await this.#doTasks();
    }
    // These are in other principals' sessions, or in ones that have expired.
    await this.#eachRun(erased.work.runsOfPrincipal(principalId), async ({ id, spec }) => {
      if (spec.authority.principal.id !== principalId || spec.createdAt > requestedAt) return;
      await this.#commitRun(id, (change, run) => removeRun(this.#store, change, this.#erasure, run));
    });
  }

  async #doTasks(): Promise<void> {
    const { erasures } = this.#store;
    for (;;) {
      const tasks = await erasures.someTasks(this.#erasure.id);
      if (tasks.length === 0) return;
      await allOnceSettled(
        [...Map.groupBy(tasks, ({ sessionKey }) => sessionKey)].map(async ([key, own]) => {
          for (const task of own) if (!task.run) await this.#clearSession(task);
          const runs = own.flatMap(({ run }) => run ?? []);
          if (runs.length > 0) await this.#clearRuns(key, runs);
        }),
      );
      await erasures.finishTasks(this.#erasure.id, tasks);
    }
  }

  /** Erases the runs of a deleted session, and the sessions below it. */
  async #clearSession({ sessionKey: key, createdAt }: ErasureTask): Promise<void> {
    // A newer session of the same key has runs of its own.
    const isCovered = (madeAt: number) => this.#store.erasures.marks(this.#erasure.id).cover([key], madeAt);
    if (this.#erasure.keepsDescendants !== 'all') await this.#removeBelow(key, createdAt, isCovered);
    await this.#eachRun(this.#store.erased.work.runsOfSession(key), async ({ id, spec, state }) => {
      if (!(await isCovered(spec.createdAt))) return;
      // The work item that stops those that stay could not do so once the run is hidden.
      if (this.#erasure.keepsDescendants && spec.kind === 'child' && state.status !== 'done')
        await this.#canceller.stopDescendants(id);
      await this.#commitRun(id, (change, run) => this.#removeRecord(change, run));
    });
  }

  async #removeBelow(key: string, createdAt: number | undefined, isCovered: (madeAt: number) => Promise<boolean>) {
    const { erased, records, config } = this.#store;
    const removesAll = !this.#erasure.keepsDescendants;
    await this.#eachRun(erased.work.runsControlledBy(key), async (run) => {
      const { ancestors, createdAt, sessionKey } = run.spec;
      const place = ancestors.indexOf(key);
      if (place < 0 || !(await isCovered(createdAt))) return;
      if (!removesAll && !(hasReported(run) && isIdleHelperOf(key, await records.session(sessionKey)))) return;
      for (const below of [...ancestors.slice(place + 1), sessionKey]) await this.#removeSession(below);
    });
    // A session can outlive the records of its runs, which then no longer lead to it. A principal's are listed anyway.
    const expiredBefore = Math.floor(this.#store.now() - config.history.runDays * DAY_MS);
    if (createdAt === undefined || createdAt >= expiredBefore || this.#erasure.principalId !== undefined) return;
    await this.#each(erased.work.sessionsMadeBetween(createdAt, expiredBefore), async (other) => {
      const session = await records.session(other);
      if (!session?.ancestors.includes(key) || !(removesAll || isIdleHelperOf(key, session))) return;
      if (await isCovered(session.createdAt)) await this.#removeSession(other);
    });
  }

  /** Erases what these runs have left in a session that stays: other attempts, descendants, entries and files. */
  async #clearRuns(key: string, runs: ErasedRun[]): Promise<void> {
    const { work } = this.#store.erased;
    const attempts = new Set(runs.map((run) => run.firstAttemptId));
    await this.#eachRun(work.runsOfSession(key), async (summary) => {
      if (!attempts.has(firstAttemptId(summary))) return;
      await this.#commitRun(summary.id, (change, run) => {
        eraseFromSession(change, this.#erasure, run);
        return this.#removeRecord(change, run);
      });
    });
    const ids = new Set(runs.map(({ runId }) => runId));
    await this.#eachRun(work.runsControlledBy(key), async ({ spec }) => {
      const descends =
        spec.origin === 'spawn' && spec.ancestors.includes(key) && spec.lineage.some((id) => ids.has(id));
      if (descends) await this.#removeSession(spec.sessionKey);
    });
    await removeContents(this.#store, key, runs, this.#claim);
  }

  async #removeRecord(change: Change, run: Run): Promise<void> {
    const session = isEnded(run.state) ? undefined : await this.#store.records.session(run.spec.sessionKey);
    await removeRecord(this.#store, change, this.#erasure, run, session);
  }

  #removeSession(key: string): Promise<void> {
    const store = this.#store;
    return this.#commit(async (change) => {
      const [session, isDone] = await Promise.all([
        store.records.session(key),
        store.erasures.marks(this.#erasure.id).cover([key], 0),
      ]);
      if (isDone) return;
      if (session && this.#erasure.principalId !== undefined) await removePinnedFiles(store, session);
      await removeSession(store, change, this.#erasure, key, session);
    });
  }

  #commitRun(id: string, decide: (change: Change, run: Run) => Promise<void>): Promise<void> {
    return this.#commit(async (change) => {
      const run = await this.#store.records.run(id);
      if (run && !run.progress.deleted) await decide(change, run);
    });
  }

  #commit(decide: (change: Change) => Promise<void>): Promise<void> {
    this.#commitsSinceCount++;
    return this.#commits.run(() => this.#store.transact(decide, this.#claim));
  }

  async #each(pages: AsyncIterable<string[]> | string[][], act: (id: string) => Promise<unknown>): Promise<void> {
    for await (const ids of pages) {
      this.#signal.throwIfAborted();
      await allOnceSettled(ids.map(act));
      if (this.#commitsSinceCount < MAX_AWAITING_MOVER / 2) continue;
      this.#commitsSinceCount = 0;
      if ((await this.#store.erasures.countAwaited(this.#erasure.id)) > MAX_AWAITING_MOVER)
        await this.#letMoverCatchUp();
    }
  }

  /** Only while the mover makes progress, since a record may be held up by one that is still to be erased. */
  async #letMoverCatchUp(): Promise<void> {
    for (
      let [before, left] = [Number.POSITIVE_INFINITY, Number.MAX_SAFE_INTEGER];
      left > MAX_AWAITING_MOVER && left < before;
    ) {
      await sleep(2 * MOVE_DELAY_MS, undefined, { signal: this.#signal });
      [before, left] = [left, await this.#store.erasures.countAwaited(this.#erasure.id)];
    }
  }

  #eachRun(pages: AsyncIterable<string[]>, act: (summary: Run) => Promise<void>): Promise<void> {
    return this.#each(pages, async (id) => {
      const summary = await this.#store.records.summary(id);
      if (summary) await act(summary);
    });
  }
}

/** Rejects only once all have ended, so that nothing goes on beside the next attempt. */
async function allOnceSettled(work: Promise<unknown>[]): Promise<void> {
  await Promise.allSettled(work);
  await Promise.all(work);
}
