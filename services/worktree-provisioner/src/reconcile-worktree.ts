// Reconciles a session's worktree: present while the session has work, snapshotted and removed when it is idle.
import { existsSync } from 'node:fs';
import { realpath } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { ServiceContext } from '@brood/service';
import {
  type Change,
  type Erasure,
  failed,
  failOpenRuns,
  isDiscarded,
  isFinal,
  messageOf,
  type Session,
  scheduleFirstTurn,
  type WorktreeRequest,
} from '@brood/shared';
import type { Claim } from '@brood/store';
import { checkoutOf, loadGit, purgeCheckout } from './checkouts.ts';
import type { Worktree } from './git/index.ts';
import { syncBranch } from './sync-work.ts';
import { idleMsOf, recordReady, recordStatus, scheduleReconcile } from './worktree-status.ts';

const BUSY_RETRY_MS = 2000;

const loadErasing = () => import('./erase-checkout.ts');

export class WorktreeReconciler {
  readonly #context: ServiceContext;
  readonly #key: string;
  readonly #claim: Claim;

  constructor(context: ServiceContext, key: string, claim: Claim) {
    this.#context = context;
    this.#key = key;
    this.#claim = claim;
  }

  async reconcile(): Promise<void> {
    const session = await this.#context.store.records.session(this.#key);
    if (!session?.worktree) return;
    const { worktree } = session;
    const needed = session.turns.length > 0;
    if (worktree.status === 'requested') {
      if (needed) await this.#provision(() => this.#create(worktree.request, session));
      else await this.#abandon(worktree.request, session);
      return;
    }
    const checkout = worktree.checkout as Worktree;
    const erasure =
      session.erasureId === undefined ? undefined : await this.#context.store.erasures.find(session.erasureId);
    if (erasure?.deletesBranches) {
      if (worktree.status === 'ready' && !(await this.#beginRemoval())) return;
      await (await loadErasing()).eraseCheckout(this.#context, erasure, checkout);
      await this.#deleteRecord();
    } else if (worktree.status !== 'removed') {
      if (worktree.status === 'removing' || (await this.#beginRemoval())) await this.#remove(checkout);
    } else if (needed || (worktree.order === 'restore' && !session.remainsOf)) {
      await this.#provision(() => this.#restore(checkout));
    } else if (await (await loadGit()).abandonRestore(checkout)) {
      await this.#scheduleRemoval(checkout);
    } else if (session.remainsOf) {
      await this.#deleteRecord(checkout, erasure);
    } else if (worktree.order) {
      await this.#update((change, session) => recordStatus(change, session, { status: 'removed', checkout }));
    }
  }

  #update(decide: (change: Change, session: Session) => void | Promise<void>): Promise<boolean> {
    return this.#context.store.reviseSession(this.#key, this.#claim, decide);
  }

  async #create({ source, guestId, ...request }: WorktreeRequest, { placement }: Session): Promise<Worktree> {
    const { config, dataDir, store, secretPaths } = this.#context;
    const guest = await this.#guest(guestId);
    const opened = await this.#resolveSource(source);
    // A fetch is slow. A worktree created after its session was deleted and purged would never be cleaned up.
    if ('gitUrl' in source && !(await store.records.session(this.#key))) throw new Error('Its session was deleted.');
    const real = (paths: string[]) => Promise.all(paths.map((path) => realpath(path).catch(() => path)));
    const workspaces = [...config.agents.values()].map(({ workspace }) => workspace);
    const projects = (await store.records.projects(config)).map(({ path }) => path);
    const checkout = await (await loadGit()).createWorktree({
      ...request,
      guest,
      source: opened,
      dataDir,
      hidden: await real(secretPaths),
      operatorFolders: await real([...workspaces, ...projects]),
      isPlaced: placement && true,
    });
    await guest?.quota.include(dirname(checkout.path));
    return checkout;
  }

  async #restore(checkout: Worktree): Promise<Worktree> {
    await this.#guest(checkout.guestId);
    await (await loadGit()).restoreWorktree(checkout);
    return checkout;
  }

  async #guest(id: string | undefined) {
    return id === undefined ? undefined : (await import('./guests.ts')).guestWithRoom(this.#context, id);
  }

  async #resolveSource(source: WorktreeRequest['source']): Promise<string | Worktree> {
    if ('gitUrl' in source) return (await import('./clones.ts')).cloneOf(this.#context, source.gitUrl);
    const { cwd, worktreeOf } = source;
    const managed = worktreeOf && checkoutOf(await this.#context.store.records.session(worktreeOf));
    return managed ? { ...managed, cwd } : cwd;
  }

  /** A replica may have died making it, for a run that has since been cancelled. */
  async #abandon({ id }: WorktreeRequest, { remainsOf }: Session): Promise<void> {
    const checkout = await (await loadGit()).abandonCreation({ id, dataDir: this.#context.dataDir });
    if (checkout) await this.#scheduleRemoval(checkout);
    else if (remainsOf) await this.#deleteRecord();
  }

  async #scheduleRemoval(checkout: Worktree): Promise<void> {
    await this.#update((change, session) => {
      recordStatus(change, session, { status: 'removing', checkout });
      scheduleReconcile(change, session);
    });
  }

  /** A deleted session's remaining records are purged only after this. */
  async #deleteRecord(checkout?: Worktree, erasure?: Erasure): Promise<void> {
    if (checkout) await purgeCheckout(this.#context, checkout);
    if (checkout && erasure) await (await loadErasing()).reportKeptWork(this.#context, erasure, checkout);
    await this.#update((change, session) => {
      change.saveSession(session, { worktree: undefined });
    });
  }

  /** A run that cannot have its worktree fails. It never works in the source instead. */
  async #provision(make: () => Promise<Worktree>): Promise<void> {
    const { signal } = this.#claim;
    let checkout: Worktree | undefined;
    let error: string | undefined;
    let prepared: Worktree | undefined;
    try {
      checkout = await make();
      const { prepareCheckout } = await import('./prepare-checkout.ts');
      prepared = await prepareCheckout(this.#context, this.#key, checkout, signal);
    } catch (cause) {
      signal.throwIfAborted();
      error = `Its worktree could not be made. ${messageOf(cause)}`;
    }
    const wanted = await this.#update(async (change, session) => {
      if (prepared) return recordReady(change, session, prepared);
      const known = checkout ?? checkoutOf(session);
      // One whose set-up failed or was stopped is removed again, so that no later turn starts in it.
      if (known) recordStatus(change, session, { status: checkout ? 'removing' : 'removed', checkout: known, error });
      scheduleReconcile(change, session);
      // A turn that has come since the cancel gets it restored, and set up from the start.
      if (error === undefined) return;
      failOpenRuns(
        change,
        session,
        await this.#context.store.records.runs(session.open),
        failed('worktree_failed', error),
      );
    });
    // The session was deleted meanwhile, and its cleanup may have run before the checkout existed.
    if (!wanted && checkout && existsSync(checkout.path)) await (await loadGit()).removeWorktree(checkout);
  }

  /** Once this is committed, a new turn waits for the worktree to be restored instead of starting in it. */
  async #beginRemoval(): Promise<boolean> {
    const { records, indexes } = this.#context.store;
    let removing = false;
    await this.#update(async (change, session) => {
      const { worktree, placement } = session;
      if (worktree?.status !== 'ready') return;
      if (worktree.order === 'restore' && !session.remainsOf)
        return recordStatus(change, session, { ...worktree, error: undefined });
      const unwanted = isDiscarded(session);
      const dueAt = unwanted ? change.now : Math.max(session.updatedAt, worktree.restoredAt ?? 0) + idleMsOf(change);
      const [last, workBelow] = await Promise.all([
        records.run(session.lastRunId ?? ''),
        indexes.hasWorkBelow(session.remainsOf ?? session.key),
      ]);
      // A machine may still hold work for it.
      const placed = placement !== undefined && placement.machine.status !== 'absent';
      if (placed && unwanted) change.add({ type: 'enqueue', kind: 'machine', id: this.#key });
      const inUse = placed || session.open.length > 0 || workBelow || (last !== undefined && !isFinal(last));
      removing = !inUse && change.now >= dueAt;
      if (removing) recordStatus(change, session, { status: 'removing', checkout: worktree.checkout });
      else
        scheduleReconcile(
          change,
          session,
          Math.max(dueAt, change.now + (unwanted ? BUSY_RETRY_MS : idleMsOf(change) / 24)),
        );
    });
    return removing;
  }

  async #remove(checkout: Worktree): Promise<void> {
    await syncBranch(this.#context, checkout);
    const removed = await (await loadGit()).removeWorktree(checkout).catch(messageOf);
    if (typeof removed === 'string')
      this.#context.log.warn({ path: checkout.path }, `a worktree could not be saved, and stays: ${removed}`);
    else await (await loadErasing()).pruneErased(this.#context, checkout);
    await this.#update((change, session) => {
      if (typeof removed === 'string')
        return recordReady(change, session, checkout, `It could not be saved, and so stays. ${removed}`);
      recordStatus(change, session, { status: 'removed', checkout, snapshot: removed.snapshot });
      if (session.remainsOf) scheduleReconcile(change, session);
      scheduleFirstTurn(change, session);
    });
  }
}
