import { type Mail, totalWeight } from '@brood/shared';
import { Lists } from './tables.ts';

/** Inboxes, and the thresholds and latches that ask for a wake. */
export class Mailboxes {
  readonly inboxes = new Lists<Mail>();
  /** Kept apart from the inboxes, as the store keeps them, so that mail consumed twice shows. */
  readonly weights = new Map<string, number>();
  readonly wakeThresholds = new Map<string, number>();
  /** By the run that waits. */
  readonly latches = new Lists<{ open: Set<string>; count: number }>();
  readonly #wake: (mailbox: string) => void;

  constructor(wake: (mailbox: string) => void) {
    this.#wake = wake;
  }

  weight(mailbox: string): number {
    return this.weights.get(mailbox) ?? 0;
  }

  #addWeight(mailbox: string, by: number): void {
    this.weights.set(mailbox, this.weight(mailbox) + by);
    if (this.weight(mailbox) === 0) this.weights.delete(mailbox);
  }

  #wakeIfDue(mailbox: string): void {
    if (this.weight(mailbox) >= this.wakeThresholds.get(mailbox)) this.#wake(mailbox);
  }

  post(mailbox: string, mail: Mail): void {
    this.inboxes.push(mailbox, mail);
    this.#addWeight(mailbox, totalWeight([mail]));
    this.#wakeIfDue(mailbox);
  }

  consume(mailbox: string, read: Mail[], kept: Mail[]): void {
    this.inboxes.put(mailbox, [...kept, ...this.inboxes.of(mailbox).slice(read.length)]);
    this.#addWeight(mailbox, totalWeight(kept) - totalWeight(read));
  }

  setWakeThreshold(mailbox: string, weight: number): void {
    this.wakeThresholds.set(mailbox, weight);
    this.#wakeIfDue(mailbox);
  }

  clearWakeThreshold(mailbox: string): void {
    this.wakeThresholds.delete(mailbox);
    this.latches.delete(mailbox);
  }

  /** Wakes `waiter` when `count` more of the `open` runs are final. */
  latch(waiter: string, open: string[], count: number): void {
    if (count <= 0) this.#wake(waiter);
    else this.latches.push(waiter, { open: new Set(open), count });
  }

  settle(runId: string, { paused }): void {
    for (const [waiter, latches] of this.latches) {
      for (const latch of latches) if (latch.open.delete(runId) && (paused || --latch.count <= 0)) this.#wake(waiter);
    }
  }

  remove(mailbox: string): void {
    for (const table of [this.inboxes, this.weights, this.wakeThresholds]) table.delete(mailbox);
  }
}
