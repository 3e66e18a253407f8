import type { EntryView } from '@brood/shared';
import { batch, signal } from '@preact/signals';
import { read, sessionPath } from './api.ts';
import { withQuery } from './route.ts';

interface History {
  messages: (EntryView & { position: number })[];
  nextBefore?: number;
}

const identityOf = (entry: EntryView): string => JSON.stringify({ ...entry, position: undefined });

/** A session's messages: a page of its history, joined to those that events bring. */
export class Transcript {
  readonly entries = signal<EntryView[]>();
  readonly error = signal<Error>();
  readonly nextBefore = signal<number>();
  /** The reply that is being written. `from` is where its known text begins, for a watcher who came late. */
  readonly draft = signal<{ runId: string; from: number; text: string }>();
  /** What was sent from here, and has not been read yet. */
  readonly unread = signal<{ runId: string; text: string }[]>([]);
  readonly #path: string;
  /** What arrived while history was being read. */
  #buffered: EntryView[] | undefined;
  /** The page that was read, whose events may still be on their way. */
  #loaded: string[] = [];

  constructor(sessionKey: string) {
    this.#path = `${sessionPath(sessionKey)}/history`;
  }

  async load(): Promise<void> {
    const buffered: EntryView[] = [];
    this.#buffered = buffered;
    const page = await read<History>(this.#path).catch((error: Error) => error);
    if (this.#buffered !== buffered) return;
    this.#buffered = undefined;
    this.error.value = page instanceof Error ? page : undefined;
    if (page instanceof Error) return;
    this.#loaded = page.messages.map(identityOf);
    batch(() => {
      this.entries.value = page.messages;
      this.nextBefore.value = page.nextBefore;
      for (const entry of page.messages) this.#markRead(entry);
      for (const entry of buffered) this.#append(entry);
    });
  }

  async loadEarlier(): Promise<void> {
    const page = await read<History>(withQuery(this.#path, { before: this.nextBefore.value }));
    this.entries.value = [...page.messages, ...(this.entries.value ?? [])];
    this.nextBefore.value = page.nextBefore;
  }

  add(entry: EntryView): void {
    if (entry.role === 'assistant') this.draft.value = undefined;
    if (this.#buffered) this.#buffered.push(entry);
    else this.#append(entry);
  }

  addDelta(runId: string, offset: number, text: string): void {
    const draft = this.draft.value;
    const continues = draft?.runId === runId && offset > 0 && offset === draft.from + draft.text.length;
    this.draft.value = continues ? { ...draft, text: draft.text + text } : { runId, from: offset, text };
  }

  /** `since` is how many entries there were before it was sent, as its event can overtake the answer. */
  addUnread(runId: string, text: string, since: number): void {
    this.unread.value = [...this.unread.value, { runId, text }];
    for (const entry of this.entries.value?.slice(since) ?? []) this.#markRead(entry);
  }

  #append(entry: EntryView): void {
    const index = this.#loaded.indexOf(identityOf(entry));
    if (index >= 0) this.#loaded.splice(index, 1);
    else if (this.entries.value) this.entries.value = [...this.entries.value, entry];
    this.#markRead(entry);
  }

  #markRead(entry: EntryView): void {
    if (entry.role !== 'user') return;
    const index = this.unread.value.findIndex(({ runId, text }) => runId === entry.runId && text === entry.text);
    if (index >= 0) this.unread.value = this.unread.value.toSpliced(index, 1);
  }
}
