import {
  type Account,
  type Actor,
  agentOf,
  append,
  type BudgetUnit,
  type Change,
  discountTime,
  type Entry,
  type EntryBody,
  isFinal,
  type Mailbox,
  type Model,
  mentionedRunIds,
  type Run,
  type Running,
  receiveMail,
  type Session,
  WaitClock,
} from '@brood/shared';
import { type ChildIds, type Claim, ClaimLost, type EndCacheWrite, type Permit, type Store } from '@brood/store';
import type { Executor } from './executor.ts';

/** A decision about the run. It must only write into the change, since it is made again if the commit is refused. */
export type Step = (change: Change, session: Session, run: Run) => void;

interface Loaded {
  run: Run;
  session: Session;
  /** The session's history from where its context begins. */
  entries: Entry[];
  mailbox: Mailbox;
  mentionedRuns: Map<string, Run>;
  childIds: ChildIds | undefined;
}

/**
 * A run that this executor has claimed. Steps take effect here at once and reach the store together at the next `flush`,
 * so a tool's result, new mail and the next call's reservation cost one commit.
 */
export class Turn {
  readonly executor: Executor;
  readonly store: Store;
  readonly claim: Claim;
  /** The runs that the inbox refers to. */
  readonly mentionedRuns: Map<string, Run>;
  /** The store has mail, or pending results, that the steps so far did not know of. */
  mailboxIsStale = false;
  /** The session's children as they were read with the turn, until its first commit. A new session has none to read. */
  childIds: ChildIds | undefined;
  /** Held from before a model call is prepared until it ends. `throttledSince` identifies the throttle's state at the time. */
  permit: (Permit & { model: Model; throttledSince?: number }) | undefined;
  /** The cap that has left its last model call less room for a reply than it asked for. */
  limitingCap: { account: Account; unit: BudgetUnit } | undefined;
  /** Present while siblings wait for this turn's call to fill the provider's cache. */
  endCacheWrite: EndCacheWrite | undefined;
  /** Times the waits that do not count against the run's time limit. */
  readonly untimed = new WaitClock(() => this.store.now());
  #discountedMs = 0;
  #stored: { run: Run; session: Session; mailbox: Mailbox; entries: number };
  #mailbox: Mailbox;
  /** The session's history from position `#from` on. */
  readonly #entries: Entry[];
  readonly #from: number;
  #steps: Step[] = [];
  #change: Change | undefined;

  constructor(executor: Executor, claim: Claim, { run, session, entries, mailbox, mentionedRuns, childIds }: Loaded) {
    this.executor = executor;
    this.store = executor.store;
    this.claim = claim;
    this.#stored = { run, session, mailbox, entries: entries.length };
    this.#mailbox = mailbox;
    this.mentionedRuns = mentionedRuns;
    this.childIds = childIds;
    this.#entries = entries;
    this.#from = session.contextFrom;
  }

  get run(): Run {
    return this.#change?.run(this.#stored.run) ?? this.#stored.run;
  }

  get session(): Session {
    return this.#change?.session(this.#stored.session) ?? this.#stored.session;
  }

  /** As the steps so far leave it. */
  get mailbox(): Mailbox {
    return this.#mailbox;
  }

  /** Absent once the turn is over. */
  get running(): Running | undefined {
    const { state } = this.run;
    return state.status === 'running' ? state : undefined;
  }

  /** Background commands that are running or uncollected. They cannot move, so the turn stays on this executor. */
  get hasLiveProcesses(): boolean {
    return this.running?.turn.background !== undefined;
  }

  get actor(): Actor {
    const { run, session } = this;
    const { config } = this.executor;
    return { config, agent: agentOf(config, session.agentId), session, run, authority: run.spec.authority };
  }

  /** The entries that the model is given. The first is at `session.contextFrom` in the history. */
  get context(): readonly Entry[] {
    const skipped = this.session.contextFrom - this.#from;
    return skipped === 0 ? this.#entries : this.#entries.slice(skipped);
  }

  /** The results that the steps so far deliver, which the store does not know yet. */
  get delivering(): ReadonlySet<string> {
    return new Set(this.#change?.runs.keys().filter((id) => id !== this.claim.member));
  }

  get signal(): AbortSignal {
    return this.claim.signal;
  }

  /** The untimed waiting that the run's record does not show yet. */
  get undiscountedMs(): number {
    return this.untimed.waitedMs - this.#discountedMs;
  }

  apply(step: Step): void {
    // A wait may end during a commit, when no step can be taken. So it is recorded along with the next.
    const waitedMs = this.undiscountedMs;
    if (waitedMs > 0 && this.running) {
      this.#discountedMs += waitedMs;
      this.#take((change, _, run) => discountTime(change, run, waitedMs));
    }
    this.#take(step);
  }

  #take(step: Step): void {
    this.#change ??= this.store.change();
    const { effects } = this.#change;
    const before = effects.length;
    step(this.#change, this.session, this.run);
    this.#steps.push(step);
    for (const effect of effects.slice(before)) {
      if (effect.type === 'append') this.#entries.push(effect.entry);
      if (effect.type === 'consume') this.#mailbox = { ...this.#mailbox, inbox: effect.kept };
    }
  }

  append(entry: EntryBody): void {
    this.apply((change, session, run) => append(change, session, run, entry));
  }

  /** Moves mail into the transcript, with up to `maxBytes` of results. */
  receiveMail(maxBytes: number): void {
    this.apply((...to) => receiveMail(...to, { ...this.mailbox, mentionedRuns: this.mentionedRuns, maxBytes }));
  }

  /** Commits the steps so far. */
  async flush(): Promise<void> {
    if (!(await this.#commit())) throw new Error('a commit without a reservation passed a cap');
  }

  /** Commits the steps so far and this one. If a budget refuses it, it is dropped and the others are still to be flushed. */
  async flushWith(step: Step): Promise<boolean> {
    this.apply(step);
    if (await this.#commit()) return true;
    this.#steps.pop();
    this.#replaySteps();
    return false;
  }

  /** Reads the inbox, and the runs that it refers to. */
  async loadMail(): Promise<void> {
    await this.#useMailbox(await this.#readMailbox());
  }

  #readMailbox(): Promise<Mailbox> {
    // Not after the read, since a call that starts a child meanwhile makes it stale again.
    this.mailboxIsStale = false;
    return this.store.records.mailbox(this.claim.member);
  }

  async #useMailbox(mailbox: Mailbox): Promise<void> {
    const { records } = this.store;
    for (const [id, run] of await records.results(
      mentionedRunIds(mailbox.inbox).filter((id) => !this.#hasResultOf(id)),
    ))
      this.mentionedRuns.set(id, run);
    this.#stored.mailbox = mailbox;
    this.childIds = undefined;
    this.#replaySteps();
  }

  #hasResultOf(id: string): boolean {
    const run = this.mentionedRuns.get(id);
    return run !== undefined && isFinal(run);
  }

  async #commit(): Promise<boolean> {
    this.childIds = undefined;
    while (this.#change) {
      const result = await this.store.commit(this.#change, this.claim);
      if (result.conflict === 'claim') throw new ClaimLost();
      if (result.conflict === 'cap') return false;
      if (result.conflict) {
        await this.reload();
        // The steps were taken without any message that has only now come to light.
        this.mailboxIsStale ||= this.#mailbox.inbox.some(({ kind }) => kind === 'message');
      } else {
        this.#stored = { run: this.run, session: this.session, mailbox: this.#mailbox, entries: this.#entries.length };
        this.mailboxIsStale ||= result.unread > this.#mailbox.inbox.length;
        this.#change = undefined;
        this.#steps = [];
      }
    }
    return true;
  }

  /** Reads the run, its session and its mailbox again, and takes the steps so far on those. */
  async reload(): Promise<void> {
    const { records } = this.store;
    const { id, spec, version } = this.#stored.run;
    const [run, session, mailbox] = await Promise.all([
      records.run(id),
      records.session(spec.sessionKey),
      this.#readMailbox(),
    ]);
    // Whoever else ends or requeues a run also takes its claim.
    if (!run || !session || (run.version !== version && run.state.status !== this.#stored.run.state.status))
      throw new ClaimLost();
    this.#stored = { ...this.#stored, run: await records.withWholeTask(run), session };
    this.mentionedRuns.clear();
    await this.#useMailbox(mailbox);
  }

  #replaySteps(): void {
    const steps = this.#steps;
    this.#steps = [];
    this.#change = undefined;
    this.#entries.length = this.#stored.entries;
    this.#mailbox = this.#stored.mailbox;
    for (const step of steps) this.#take(step);
  }
}
