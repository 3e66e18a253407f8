// Brings a session's worktree to the state that the session needs: there while it has work, saved and gone when idle.
import { existsSync } from 'node:fs';
import type { ServiceContext } from '@brood/service';
import {
  type Change,
  failed,
  failOpenRuns,
  isDiscarded,
  isFinal,
  type ManagedWorktree,
  messageOf,
  type Session,
  scheduleFirstTurn,
  type WorktreeRequest,
} from '@brood/shared';
import type { Claim } from '@brood/store';
import { checkoutOf, forgetCheckout, gitLayer } from './checkouts.ts';
import type { Worktree } from './git/index.ts';
import { syncAndReport } from './sync-work.ts';
import { idleMsOf, lookAgain, record, recordReady } from './worktree-status.ts';

const BUSY_RETRY_MS = 2000;

export class Tender {
  readonly #context: ServiceContext;
  readonly #key: string;
  readonly #claim: Claim;

  constructor(context: ServiceContext, key: string, claim: Claim) {
    this.#context = context;
    this.#key = key;
    this.#claim = claim;
  }

  async tend(): Promise<void> {
    const session = await this.#context.store.records.session(this.#key);
    if (!session?.worktree) return;
    const { worktree } = session;
    const needed = session.turns.length > 0;
    if (worktree.status === 'requested') {
      if (needed) await this.#provide(worktree, () => this.#create(worktree.request));
      else await this.#abandon(worktree.request, session);
      return;
    }
    const checkout = worktree.checkout as Worktree;
    if (worktree.status !== 'removed') {
      if (worktree.status === 'removing' || (await this.#beginRemoval())) await this.#remove(checkout);
    } else if (needed || (worktree.order === 'restore' && !session.remainsOf)) {
      await this.#provide(worktree, async () => (await gitLayer()).restoreWorktree(checkout).then(() => checkout));
    } else if (await (await gitLayer()).abandonRestoring(checkout)) {
      await this.#takeAway(checkout);
    } else if (session.remainsOf) {
      await this.#forget(checkout);
    } else if (worktree.order) {
      await this.#update((change, session) => record(change, session, { status: 'removed', checkout }));
    }
  }

  #update(decide: (change: Change, session: Session) => void | Promise<void>): Promise<boolean> {
    return this.#context.store.reviseSession(this.#key, this.#claim, decide);
  }

  async #create({ id, name, baseRef, source }: WorktreeRequest): Promise<Worktree> {
    const { dataDir, store } = this.#context;
    const opened = await this.#open(source);
    // A fetch is long, and nobody would look for what is made after the session has been deleted and purged.
    if ('gitUrl' in source && !(await store.records.session(this.#key))) throw new Error('Its session was deleted.');
    return (await gitLayer()).createWorktree({ id, name, baseRef, dataDir, source: opened });
  }

  async #open(source: WorktreeRequest['source']): Promise<string | Worktree> {
    if ('gitUrl' in source) return (await import('./clones.ts')).cloneOf(this.#context, source.gitUrl);
    const { cwd, worktreeOf } = source;
    const managed = worktreeOf && checkoutOf(await this.#context.store.records.session(worktreeOf));
    return managed ? { ...managed, cwd } : cwd;
  }

  /** A replica may have died making it, for a run that has since been cancelled. */
  async #abandon({ id }: WorktreeRequest, { remainsOf }: Session): Promise<void> {
    const checkout = await (await gitLayer()).abandonCreation({ id, dataDir: this.#context.dataDir });
    if (checkout) await this.#takeAway(checkout);
    else if (remainsOf) await this.#forget();
  }

  async #takeAway(checkout: Worktree): Promise<void> {
    await this.#update((change, session) => {
      record(change, session, { status: 'removing', checkout });
      lookAgain(change, session);
    });
  }

  /** What is left of a deleted session is purged only after this. */
  async #forget(checkout?: Worktree): Promise<void> {
    if (checkout) await forgetCheckout(this.#context, checkout);
    await this.#update((change, session) => {
      change.saveSession(session, { worktree: undefined });
      change.add({ type: 'chore', kind: 'purge', id: this.#key });
    });
  }

  /** A run that cannot have its worktree fails. It never works in the source instead. */
  async #provide({ setup }: ManagedWorktree, make: () => Promise<Worktree>): Promise<void> {
    const { signal } = this.#claim;
    let checkout: Worktree | undefined;
    let error: string | undefined;
    try {
      checkout = await make();
      if (setup) await (await import('./setup.ts')).setUp(this.#context, checkout, setup, signal);
    } catch (cause) {
      signal.throwIfAborted();
      error = `Its worktree could not be made. ${messageOf(cause)}`;
    }
    const wanted = await this.#update(async (change, session) => {
      const known = checkout ?? checkoutOf(session);
      if (error === undefined && known) return recordReady(change, session, known);
      // One whose set-up failed is taken away again, so that no later turn starts in it as it is.
      if (known) record(change, session, { status: checkout ? 'removing' : 'removed', checkout: known, error });
      lookAgain(change, session);
      failOpenRuns(
        change,
        session,
        await this.#context.store.records.runs(session.open),
        failed('worktree_failed', error ?? ''),
      );
    });
    // The session was deleted meanwhile, and its remains may have been looked at before the checkout was there.
    if (!wanted && checkout && existsSync(checkout.path)) await (await gitLayer()).removeWorktree(checkout);
  }

  /** Once this is committed, a new turn waits for the worktree to be restored instead of starting in it. */
  async #beginRemoval(): Promise<boolean> {
    const { records, indexes } = this.#context.store;
    let removing = false;
    await this.#update(async (change, session) => {
      const { worktree, placement } = session;
      if (worktree?.status !== 'ready') return;
      if (worktree.order === 'restore' && !session.remainsOf)
        return record(change, session, { ...worktree, error: undefined });
      const unwanted = isDiscarded(session);
      const dueAt = unwanted ? change.now : Math.max(session.updatedAt, worktree.restoredAt ?? 0) + idleMsOf(change);
      const [last, workBelow] = await Promise.all([
        records.run(session.lastRunId ?? ''),
        indexes.hasWorkBelow(session.remainsOf ?? session.key),
      ]);
      // A machine may still hold work for it.
      const placed = placement !== undefined && placement.machine.status !== 'absent';
      if (placed && unwanted) change.add({ type: 'chore', kind: 'machine', id: this.#key });
      const inUse = placed || session.open.length > 0 || workBelow || (last !== undefined && !isFinal(last));
      removing = !inUse && change.now >= dueAt;
      if (removing) record(change, session, { status: 'removing', checkout: worktree.checkout });
      else lookAgain(change, session, Math.max(dueAt, change.now + (unwanted ? BUSY_RETRY_MS : idleMsOf(change) / 24)));
    });
    return removing;
  }

  async #remove(checkout: Worktree): Promise<void> {
    await syncAndReport(this.#context, checkout);
    const removed = await (await gitLayer()).removeWorktree(checkout).catch(messageOf);
    if (typeof removed === 'string')
      this.#context.log.warn({ path: checkout.path }, `a worktree could not be saved, and stays: ${removed}`);
    await this.#update((change, session) => {
      if (typeof removed === 'string')
        return recordReady(change, session, checkout, `It could not be saved, and so stays. ${removed}`);
      record(change, session, { status: 'removed', checkout, snapshot: removed.snapshot });
      if (session.remainsOf) lookAgain(change, session);
      scheduleFirstTurn(change, session);
    });
  }
}
