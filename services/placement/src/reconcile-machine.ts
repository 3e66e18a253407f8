// Reconciles a placed session's machine: provisioned while the session has work, fetched from after each turn, and
// released when idle. Each step is recorded before the next, and each is safe to repeat.
import { fetchWork, MachineLost, sendWork } from '@brood/remote';
import type { ServiceContext } from '@brood/service';
import {
  type Change,
  type Checkout,
  createdWorktree,
  DAY_MS,
  endRun,
  failed,
  failOpenRuns,
  isDiscarded,
  messageOf,
  OneAtATime,
  own,
  type PlacedMachine,
  type Placement,
  type Profile,
  type Session,
  scheduleFirstTurn,
  updateProgress,
} from '@brood/shared';
import type { Claim } from '@brood/store';
import { machinesOf, type PlacedMachines } from './placed-machines.ts';

const RETRY_MS = 30_000;
const BUSY_RETRY_MS = 1000;
/** How long a machine that cannot be reached is kept for the work that it may hold. */
const UNREACHABLE_GRACE_MS = DAY_MS;

type Ready = Extract<PlacedMachine, { status: 'ready' }>;

/** `saved`: all its work is here. `lost`: it is gone for good. */
type FetchResult = { outcome: 'saved' | 'lost' | 'failed'; warning?: string };

const needsMachine = ({ turns, placement, remainsOf }: Session): boolean =>
  turns.length > 0 || (placement?.wanted === true && !remainsOf);

class MachineReconciler {
  readonly #context: ServiceContext;
  readonly #claim: Claim;
  readonly #machines: PlacedMachines;
  readonly #session: Session;
  readonly #placement: Placement;
  readonly #checkout: Checkout;

  constructor(
    context: ServiceContext,
    claim: Claim,
    machines: PlacedMachines,
    session: Session,
    placement: Placement,
    checkout: Checkout,
  ) {
    this.#context = context;
    this.#claim = claim;
    this.#machines = machines;
    this.#session = session;
    this.#placement = placement;
    this.#checkout = checkout;
  }

  step(): Promise<unknown> {
    const { machine } = this.#placement;
    switch (machine.status) {
      case 'absent':
        return this.#update((change, session) => {
          const canStart = needsMachine(session) && session.worktree?.status === 'ready';
          if (canStart) this.#transition(change, session, { status: 'provisioning', id: change.newId() });
          else if (session.placement?.wanted) this.#save(change, session, { wanted: undefined });
        });
      case 'provisioning':
        return needsMachine(this.#session)
          ? this.#provision(machine.id)
          : this.#update((change, session) => this.#transition(change, session, { ...machine, status: 'releasing' }));
      case 'ready':
        return this.#fetchAndReleaseIfIdle(machine);
      case 'releasing':
        return this.#release(machine.id);
    }
  }

  get #profile(): Profile {
    const { profileId } = this.#placement;
    const profile = own(this.#context.config.cloudWorkers.profiles, profileId);
    if (!profile) throw new Error(`The profile "${profileId}" is no longer configured.`);
    return profile;
  }

  #update(decide: (change: Change, session: Session) => void | Promise<void>): Promise<boolean> {
    return this.#context.store.reviseSession(this.#session.key, this.#claim, decide);
  }

  #save(change: Change, session: Session, fields: Partial<Placement>): void {
    change.saveSession(session, { placement: { ...this.#placement, ...change.session(session).placement, ...fields } });
  }

  #scheduleReconcile(change: Change, at?: number): void {
    change.add({ type: 'enqueue', kind: 'machine', id: this.#session.key, at });
  }

  #transition(change: Change, session: Session, machine: PlacedMachine): void {
    this.#save(change, session, { machine });
    this.#scheduleReconcile(change);
  }

  /** A run that cannot have its machine fails. It never runs here instead. */
  async #provision(id: string): Promise<void> {
    const { records } = this.#context.store;
    const { os, machineClass } = this.#placement;
    const made = await (async () => {
      const address = await this.#machines.provision({ id, profile: this.#profile, os, machineClass });
      await sendWork(this.#checkout, address, this.#profile);
      return address;
    })().catch(messageOf);
    const stillThere = await this.#update(async (change, session) => {
      const open = await records.runs(session.open);
      if (typeof made === 'string') {
        this.#transition(change, session, { status: 'releasing', id });
        const error = `Its machine could not be made. ${made}`;
        if (session.placement?.wanted) this.#save(change, session, { wanted: undefined, warning: error });
        return failOpenRuns(change, session, open, failed('placement_failed', error));
      }
      if (open.length === 0 && !needsMachine(session))
        return this.#transition(change, session, { status: 'releasing', id });
      this.#save(change, session, {
        machine: { status: 'ready', id, address: made },
        wanted: undefined,
        isBehind: undefined,
        warning: undefined,
      });
      for (const run of open) if (run.progress.undispatched) updateProgress(change, run, { undispatched: undefined });
      scheduleFirstTurn(change, session);
      this.#scheduleReconcile(change, change.now + this.#idleMs);
    });
    // Another replica may have released the deleted session's machine before it was there.
    if (!stillThere) await this.#destroy(id);
  }

  get #idleMs(): number {
    return this.#context.config.cloudWorkers.idleMinutes * 60_000;
  }

  async #fetch({ address }: Ready, thenSend: boolean): Promise<FetchResult> {
    try {
      const { displaced, secretsMovedTo } = await fetchWork(this.#checkout, address, this.#profile);
      if (thenSend) await sendWork(this.#checkout, address, this.#profile);
      const warnings = [
        displaced && `The worktree had been changed here too; that state is in ${displaced}.`,
        secretsMovedTo && `Its work took the place of secret files, which are now in ${secretsMovedTo}.`,
      ];
      return { outcome: 'saved', warning: warnings.filter(Boolean).join(' ') || undefined };
    } catch (error) {
      const gone =
        error instanceof MachineLost &&
        (await this.#machines.inspect(address, this.#profile).catch(() => undefined))?.state === 'gone';
      const warning = `The work of its last turn could not be fetched from its machine. ${messageOf(error)}`;
      return { outcome: gone ? 'lost' : 'failed', warning };
    }
  }

  async #fetchAndReleaseIfIdle(machine: Ready): Promise<void> {
    const { records, indexes } = this.#context.store;
    const before = this.#session;
    // Only a fetch that began while no run was active is sure to have everything.
    const wasIdle = before.open.length === 0 && !(await indexes.hasWorkBelow(before.remainsOf ?? before.key));
    const catchesUp = this.#placement.isBehind === true;
    const { outcome, warning } = await this.#fetch(machine, catchesUp);
    await this.#update(async (change, session) => {
      const fetchedFor = this.#placement.unfetched ?? [];
      this.#save(change, session, {
        warning,
        unfetched: session.placement?.unfetched?.filter((id) => !fetchedFor.includes(id)),
      });
      for (const id of fetchedFor) change.add({ type: 'enqueue', kind: 'save', id });
      if (fetchedFor.length === 0 && outcome === 'saved')
        change.add({ type: 'enqueue', kind: 'sync', id: session.key });

      const dueAt = isDiscarded(session) ? change.now : session.updatedAt + this.#idleMs;
      const stillIdle = wasIdle && session.version === before.version && !(await indexes.hasWorkBelow(session.key));
      const givenUp = outcome === 'failed' && change.now >= session.updatedAt + UNREACHABLE_GRACE_MS;
      if (outcome === 'lost' || (stillIdle && ((outcome === 'saved' && change.now >= dueAt) || givenUp))) {
        this.#transition(change, session, { status: 'releasing', id: machine.id });
        for (const id of change.session(session).placement?.unfetched ?? [])
          change.add({ type: 'enqueue', kind: 'save', id });
        this.#save(change, session, { unfetched: undefined });
        const [inTurn] = await records.runs(session.turns.slice(0, 1).map(({ runId }) => runId));
        if (!inTurn) return;
        await this.#context.store.streamed.keep(change, [inTurn]);
        endRun(change, session, inTurn, failed('machine_lost', 'Its machine is gone.'));
      } else {
        if (catchesUp) {
          this.#save(change, session, { isBehind: undefined });
          scheduleFirstTurn(change, session);
        }
        const soonestMs = outcome === 'failed' ? RETRY_MS : isDiscarded(session) ? BUSY_RETRY_MS : this.#idleMs / 4;
        this.#scheduleReconcile(change, Math.max(outcome === 'failed' ? 0 : dueAt, change.now + soonestMs));
      }
    });
  }

  async #destroy(id: string): Promise<void> {
    try {
      await this.#machines.destroy(this.#machines.nameOf(id), this.#profile);
    } catch (error) {
      const warning = `a machine could not be destroyed, and is left to the sweep: ${messageOf(error)}`;
      this.#context.log.warn({ sessionKey: this.#session.key }, warning);
    }
  }

  async #release(id: string): Promise<void> {
    await this.#destroy(id);
    await this.#update((change, session) => {
      this.#save(change, session, { machine: { status: 'absent' } });
      change.add({ type: 'dropTimer', kind: 'machine', id: session.key });
      scheduleFirstTurn(change, session);
      if (session.placement?.wanted) this.#scheduleReconcile(change);
      if (isDiscarded(session)) change.add({ type: 'enqueue', kind: 'worktree', id: session.key });
    });
  }
}

/** Keyed by checkout, since a deleted session is cleaned up under a new key, and so under a second claim. */
const steps = new OneAtATime();

export async function reconcileMachine(context: ServiceContext, sessionKey: string, claim: Claim): Promise<void> {
  const session = await context.store.records.session(sessionKey);
  const checkout = createdWorktree(session)?.checkout;
  if (!session?.placement || !checkout) return;
  const reconciler = new MachineReconciler(
    context,
    claim,
    await machinesOf(context),
    session,
    session.placement,
    checkout,
  );
  await steps.run(checkout.path, () => reconciler.step());
}
