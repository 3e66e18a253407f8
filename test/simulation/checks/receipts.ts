// Receipts are true: a task or a message that was accepted is read once, and one that was refused or withdrawn never.
import { isEnded, isRefusal, type Run, type Session } from '@brood/shared';
import type { World } from '../world.ts';
import { broken } from './violation.ts';

export class Receipts {
  readonly #world: World;
  /** All by the text of the task or message. */
  readonly #receipts = new Map<string, object>();
  readonly #carriers = new Map<string, string>();
  /** The incarnation for which a note was left. */
  readonly #notedIn = new Map<string, string>();
  /** Run to its retry. */
  readonly #retries = new Map<string, string>();
  readonly #read = new Set<string>();
  readonly #withdrawn = new Set<string>();

  constructor(world: World) {
    this.#world = world;
  }

  onReceipt(text: string | undefined, receipt: object): void {
    if (text) this.#receipts.set(text, receipt);
  }

  onRun({ id, spec: { task, retryOf } }: Run): void {
    if (retryOf) {
      const { state } = this.#world.checker.runs.get(retryOf);
      (isEnded(state) && state.status !== 'done') || broken(`retry: ${retryOf} was retried while ${state.status}`);
      !this.#retries.has(retryOf) || broken(`retry: ${retryOf} was retried twice`);
      this.#retries.set(retryOf, id);
      this.#world.tally('retry');
    }
    if (!task) return;
    this.#carriers.get(task) === retryOf ||
      broken(`receipts: ${task} started both ${this.#carriers.get(task)} and ${id}`);
    this.#carriers.set(task, id);
  }

  onRetried(runId: string, receipt): void {
    this.#retries.get(runId) === receipt.runId || broken(`retry: ${receipt.runId} is not that of ${runId}`);
  }

  onWithdrawn(text: string): void {
    this.#withdrawn.add(text);
    this.#world.tally('withdrawal');
  }

  onSession({ notes = [], incarnation }: Session): void {
    for (const { text } of notes) this.#notedIn.set(text, incarnation);
  }

  onRead({ text }): void {
    if (!/^(task|message)-\d+$/.test(text)) return;
    !this.#read.has(text) || broken(`receipts: ${text} was read twice`);
    this.#read.add(text);
  }

  atEnd(): void {
    for (const [text, receipt] of this.#receipts) {
      if (isRefusal(receipt)) {
        if (this.#read.has(text) || this.#carriers.has(text)) broken(`receipts: ${text} was refused, yet took effect`);
      } else if (this.#withdrawn.has(text)) {
        if (this.#read.has(text)) broken(`receipts: ${text} was withdrawn, yet read`);
      } else if (!this.#read.has(text) && !this.#isExcused(text, receipt)) {
        broken(`receipts: ${text} was accepted, and lost`);
      }
    }
  }

  /** Its own run says why it never started, it waits for its session's next turn, or a reset or a delete took it. */
  #isExcused(text: string, { runId, sessionKey }): boolean {
    const { checker, db } = this.#world;
    const carrier = checker.runs.get(this.#carriers.get(text));
    if (carrier) return carrier.progress.startedAt === undefined && carrier.state.status !== 'done';
    const session = db.sessions.get(sessionKey) ?? db.history.sessions.get(sessionKey)?.session;
    if (session?.notes?.some((note) => note.text === text)) return true;
    const incarnation = checker.runs.get(runId)?.spec.incarnation ?? this.#notedIn.get(text);
    return checker.endedIncarnations.has(incarnation);
  }
}
