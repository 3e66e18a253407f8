// Erases parts of a transcript that stays, wherever they lie. Redis is changed first. A new epoch then refuses any batch
// that the mover had read before, and only after that is the database changed, so no move brings the text back.
import { blankEntry, type Entry, pastLength, type Session, segmentsOf } from '@brood/shared';
import type { StoreContext } from '../context.ts';
import type { History } from '../history.ts';
import { globalKeys, treeKeys } from '../keys.ts';
import type { Transcripts } from '../transcripts.ts';
import type { Guard, Write } from '../writer.ts';

/** An entry may be megabytes. */
const ENTRIES_PER_PAGE = 50;

export interface StoredEntry {
  transcriptId: string;
  position: number;
  entry: Entry;
}

export class ErasedContents {
  readonly #context: StoreContext;
  readonly #history: History;
  readonly #transcripts: Transcripts;

  constructor(context: StoreContext, history: History, transcripts: Transcripts) {
    this.#context = context;
    this.#history = history;
    this.#transcripts = transcripts;
  }

  /** Pages of a session's whole history, resets included, but for what it has from the session that it was forked from. */
  async *entriesOf(session: Session): AsyncGenerator<StoredEntry[]> {
    const end = pastLength(session) + (await this.#transcripts.ownLength(session));
    let from = pastLength({ ...session, past: session.past.slice(0, session.inheritedSegments ?? 0) });
    while (from < end) {
      const [segment] = segmentsOf(session, from, Math.min(end, from + ENTRIES_PER_PAGE));
      if (!segment) return;
      const { transcriptId, from: first, to } = segment;
      const entries = await this.#transcripts.read(session, from, from + to - first);
      yield entries.map((entry, at) => ({ transcriptId, position: first + at, entry }));
      from += to - first;
    }
  }

  /** Takes entries of one transcript. */
  async blank(stored: StoredEntry[]): Promise<void> {
    const [first] = stored;
    if (!first) return;
    const { read, writer } = this.#context;
    const entries = stored.map(({ entry, ...place }) => ({ ...place, json: JSON.stringify(blankEntry(entry)) }));
    const [list, offsetKey] = [treeKeys.transcript(first.transcriptId), treeKeys.transcriptOffset(first.transcriptId)];
    for (let isWritten = false; !isWritten; ) {
      const [offset, held] = await Promise.all([read<string | null>('GET', offsetKey), read<number>('EXISTS', list)]);
      const inRedis = held ? entries.filter(({ position }) => position >= Number(offset)) : [];
      const guards: Guard[] = [
        ['is', offset ?? '', 'GET', offsetKey],
        ['is', String(held), 'EXISTS', list],
      ];
      const writes = inRedis.map(({ position, json }): Write => ['LSET', list, position - Number(offset), json]);
      isWritten = writes.length === 0 || !(await writer.commit(guards, writes)).failed;
    }
    await this.#history.beginEpoch();
    await this.#history.redact({ entries });
    this.#context.signals.broadcast({ type: 'erased' });
  }

  async deleteFiles({ transcriptId }: Session, names: string[]): Promise<void> {
    if (names.length === 0) return;
    await this.#context.writer.write(...names.map((name): Write => ['HDEL', treeKeys.files(transcriptId), name]));
    await this.#history.beginEpoch();
    await this.#history.redact({ deletedFiles: names.map((name) => ({ transcriptId, name })) });
  }

  /** Another session that has the same workspace files stores them again at its next turn. */
  async deleteSharedText(id: string): Promise<void> {
    await this.#context.writer.write(['UNLINK', globalKeys.sharedText(id)]);
  }
}
