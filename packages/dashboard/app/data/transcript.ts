import type { EntryView, PendingMessage } from '@brood/shared';
import { batch, signal } from '@preact/signals';
import { read, sessionPath } from './api.ts';
import { withQuery } from './route.ts';

interface History {
  messages: (EntryView & { position: number })[];
  nextBefore?: number;
}

const identityOf = (entry: EntryView): string => JSON.stringify({ ...entry, position: undefined });

/** By session, how far back its history has been read. It is read that far again, so that the reader keeps their place. */
const readBackTo = new Map<string, number>();

/** A session's messages: the end of its history, joined to those that events bring, and those that it has yet to read. */
export class Transcript {
  readonly entries = signal<EntryView[]>();
  readonly error = signal<Error>();
  readonly nextBefore = signal<number>();
  /** The reply that is being written. `from` is where its known text begins, if its start was missed. */
  readonly reply = signal<{ runId: string; from: number; text: string }>();
  readonly pending = signal<PendingMessage[]>([]);
  readonly #path: string;
  /** What arrived while history was being read. */
  #buffered: EntryView[] | undefined;
  /** The page that was read, whose events may still be on their way. */
  #loaded: string[] = [];
  #pendingIsStale = false;
  #isReadingPending = false;

  constructor(sessionKey: string) {
    this.#path = sessionPath(sessionKey);
  }

  async load(): Promise<void> {
    const buffered: EntryView[] = [];
    this.#buffered = buffered;
    this.error.value = undefined;
    void this.loadPending();
    const page = await this.#readEnd().catch((error: Error) => error);
    if (this.#buffered !== buffered) return;
    this.#buffered = undefined;
    if (page instanceof Error) {
      this.error.value = page;
      return;
    }
    this.#loaded = page.messages.map(identityOf);
    batch(() => {
      this.#show(page.messages, page.nextBefore);
      for (const entry of buffered) this.#append(entry);
    });
  }

  async loadEarlier(): Promise<void> {
    const before = this.nextBefore.value;
    const { messages, nextBefore } = await this.#readPage(before);
    if (before === this.nextBefore.value) this.#show([...messages, ...(this.entries.value ?? [])], nextBefore);
  }

  /** Reads one list at a time, and drops one that has changed again meanwhile. */
  async loadPending(): Promise<void> {
    this.#pendingIsStale = true;
    if (this.#isReadingPending) return;
    this.#isReadingPending = true;
    try {
      while (this.#pendingIsStale) {
        this.#pendingIsStale = false;
        const { messages } = await read<{ messages: PendingMessage[] }>(`${this.#path}/pending`);
        if (!this.#pendingIsStale) this.pending.value = messages;
      }
    } catch (error) {
      this.error.value = error as Error;
    } finally {
      this.#isReadingPending = false;
    }
  }

  add(entry: EntryView): void {
    if (entry.role === 'assistant') this.reply.value = undefined;
    if (entry.role === 'user') {
      // So that it is not shown twice until the list has been read again.
      const message = this.pending.value.find(({ runId, text }) => runId === entry.runId && text === entry.text);
      if (message) this.pending.value = this.pending.value.filter((other) => other !== message);
    }
    if (this.#buffered) this.#buffered.push(entry);
    else this.#append(entry);
  }

  addDelta(runId: string, offset: number, text: string): void {
    const reply = this.reply.value;
    const continues = reply?.runId === runId && reply.from <= offset && offset <= reply.from + reply.text.length;
    this.reply.value = continues
      ? { ...reply, text: reply.text.slice(0, offset - reply.from) + text }
      : { runId, from: offset, text };
  }

  #readPage(before?: number): Promise<History> {
    return read(withQuery(`${this.#path}/history`, { before }));
  }

  async #readEnd(): Promise<History> {
    let { messages, nextBefore } = await this.#readPage();
    while (nextBefore !== undefined && nextBefore > (readBackTo.get(this.#path) ?? Infinity)) {
      const page = await this.#readPage(nextBefore);
      [messages, nextBefore] = [[...page.messages, ...messages], page.nextBefore];
    }
    return { messages, nextBefore };
  }

  #show(entries: EntryView[], nextBefore: number | undefined): void {
    readBackTo.set(this.#path, nextBefore ?? 0);
    this.entries.value = entries;
    this.nextBefore.value = nextBefore;
  }

  #append(entry: EntryView): void {
    const index = this.#loaded.indexOf(identityOf(entry));
    if (index >= 0) this.#loaded.splice(index, 1);
    else if (this.entries.value) this.entries.value = [...this.entries.value, entry];
  }
}
