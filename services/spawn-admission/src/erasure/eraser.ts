// Takes erasures through their steps. Each work item is safe to do twice, and to break off at any point.
import type { ServiceContext } from '@brood/service';
import { ADMIN, type Config, erasureMarks, SPAWN_QUEUE, TOOL_RESULT_QUEUE, type WorkItemKind } from '@brood/shared';
import { type Claim, ClaimLost, type Marks } from '@brood/store';
import type { Canceller } from '../commands/cancel.ts';
import { RecordRemoval } from './remove-records.ts';

const POLL = { minDelayMs: 100, maxDelayMs: 10_000 };
/** A sweep reads every stored answer and job. A pause this many times as long keeps sweeps to a fifth of the time. */
const PAUSE_PER_SWEEP_TIME = 4;
const MAX_PAUSE_MS = 600_000;
/** A rewrite forks Redis. */
const REWRITE_EVERY_MS = 600_000;

const channelQueues = ({ channels }: Config): string[] =>
  Object.values(channels).flatMap(({ deliverTo }) => ('queue' in deliverTo ? deliverTo.queue : []));

export class Eraser {
  readonly #context: ServiceContext;
  readonly #canceller: Canceller;
  readonly #stopping = new AbortController();

  constructor(context: ServiceContext, canceller: Canceller) {
    this.#canceller = canceller;
    this.#context = context;
  }

  /** Work that is under way breaks off after its present page, for another replica to begin again. */
  stop(): void {
    this.#stopping.abort(new ClaimLost());
  }

  async advance(id: string, claim: Claim): Promise<void> {
    const { store } = this.#context;
    const { erasures, erased } = store;
    const erasure = await erasures.find(id);
    if (!erasure) return;
    const pollAgain = () => {
      const delayMs = Math.max((store.now() - erasure.requestedAt) / 10, POLL.minDelayMs);
      return this.#enqueueAfter('erase', id, Math.min(delayMs, POLL.maxDelayMs), claim);
    };
    if (erasure.step === 'records') {
      await new RecordRemoval(store, this.#canceller, erasure, claim, this.#signalOf(claim)).run();
      await erasures.advance(erasure, 'history', claim);
    } else if (erasure.step === 'history') {
      await ((await erasures.countAwaited(id)) > 0 ? pollAgain() : erasures.advance(erasure, 'copies', claim));
    } else if (erasure.step === 'files') {
      if (await erased.folders.isClearingPending(id)) return pollAgain();
      await erasures.advance(erasure, 'done', claim);
    }
  }

  /** Does the step `copies`, once for all the erasures that have reached it. */
  async sweep(claim: Claim): Promise<void> {
    const { store } = this.#context;
    const pausedMs = await store.erasures.pausedMs('sweep');
    if (pausedMs > 0) return this.#enqueueAfter('sweepErased', 'all', pausedMs, claim);
    const [startedAt, signal] = [store.now(), this.#signalOf(claim)];
    const { erasures, marks } = await store.erasures.beginSweep();
    if (erasures.length === 0) return store.erasures.endSweep(claim);
    if (!(await store.erased.copies.dropOutbounds(marks, signal))) {
      await store.erasures.pause('sweep', POLL.minDelayMs + (store.now() - startedAt) * PAUSE_PER_SWEEP_TIME);
      return this.#enqueueAfter('sweepErased', 'all', POLL.minDelayMs, claim);
    }
    await this.#sweepQueues(marks, signal);
    await store.erased.copies.emptyEventStreams(marks);
    await store.erased.copies.blankAnswers(marks, signal);
    await this.#forgetGroups(marks);
    const uncleared = await store.history.clearFreeSpace(signal);
    await store.erased.folders.requestClearing(erasures);
    for (const { principalId } of erasures) if (principalId) await store.folders.forgetGuest(principalId);
    await Promise.all(
      erasures.map(async (erasure) => {
        if (uncleared) await store.erasures.noteKept(erasure.id, uncleared);
        await store.erasures.advance(erasure, 'files', claim);
      }),
    );
    await store.erasures.endSweep(claim);
    const pauseMs = Math.min((store.now() - startedAt) * PAUSE_PER_SWEEP_TIME, MAX_PAUSE_MS);
    await store.erasures.pause('sweep', pauseMs);
    // More may have been due than one sweep takes.
    await this.#enqueueAfter('sweepErased', 'all', pauseMs, claim);
  }

  async rewriteLog(claim: Claim): Promise<void> {
    const { store, log } = this.#context;
    const pausedMs = await store.erasures.pausedMs('rewrite');
    if (pausedMs > 0) return this.#enqueueAfter('rewriteLog', 'all', pausedMs, claim);
    const refusal = await store.erased.rewriteLog();
    // A rewrite that is under way began too early to leave the text out.
    if (refusal?.includes('in progress')) return this.#enqueueAfter('rewriteLog', 'all', POLL.maxDelayMs, claim);
    if (refusal) log.warn(`erased text stays in Redis's log until Redis next rewrites it: ${refusal}`);
    await store.erasures.pause('rewrite', REWRITE_EVERY_MS);
  }

  async #sweepQueues(marks: Marks, signal: AbortSignal): Promise<void> {
    const { config, erased } = this.#context.store;
    // Requests come first, since they name the queues that their refusals went to.
    await erased.jobs.removeRequests(marks, signal);
    const queues = new Set(channelQueues(config));
    for await (const names of marks.named(erasureMarks.queue)) for (const name of names) queues.add(name);
    await erased.jobs.removeDeliveries(queues, marks, signal);
    const ofTools = Object.values(config.queueTools).map(({ queue }) => queue);
    for (const name of new Set([SPAWN_QUEUE, TOOL_RESULT_QUEUE, ...ofTools, ...queues]))
      await erased.jobs.removeEvents(name, marks, signal);
  }

  async #forgetGroups(marks: Marks): Promise<void> {
    const { indexes, erased } = this.#context.store;
    for await (const groups of marks.named(erasureMarks.group)) {
      for (const group of groups) {
        const matches = (session: { group?: string }) => session.group === group;
        const { items, nextCursor } = await indexes.sessions(ADMIN, { group, limit: 1, matches });
        if (items.length === 0 && !nextCursor) await erased.copies.forgetGroup(group);
      }
    }
  }

  #signalOf(claim: Claim): AbortSignal {
    return AbortSignal.any([claim.signal, this.#stopping.signal]);
  }

  #enqueueAfter(kind: WorkItemKind, id: string, delayMs: number, claim: Claim): Promise<void> {
    const { store } = this.#context;
    return store.transact(async (change) => change.add({ type: 'enqueue', kind, id, at: change.now + delayMs }), claim);
  }
}
