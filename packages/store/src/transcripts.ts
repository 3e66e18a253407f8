import {
  DAY_MS,
  type Entry,
  isShown,
  pastLength,
  type Segment,
  Semaphore,
  type Session,
  segmentsOf,
} from '@brood/shared';
import { LRUCache } from 'lru-cache';
import type { Archive } from './archive.ts';
import type { StoreContext } from './context.ts';
import { globalKeys, treeKeys } from './keys.ts';
import { heapShare } from './memory.ts';

const CACHE_CHARS = heapShare(1 / 128);
/** A page of history ends with the entry that passes this. */
const PAGE_BYTES = 4 * 1024 * 1024;
const CACHE_TTL_MS = 10 * 60_000;
/** Anything shorter is cheaper to read again than to keep. */
const MIN_CACHED_CHARS = 16_000;
/** How long a shared text outlasts its last use, and how often a process that uses it says so. */
const SHARED_TEXT_TTL_MS = 7 * DAY_MS;
const SHARED_TEXT_RENEW_MS = 3600_000;

/** Consecutive entries of one transcript. */
interface CachedRange {
  from: number;
  entries: Entry[];
  chars: number;
}

export class Transcripts {
  readonly #context: StoreContext;
  readonly #archive: Archive;
  /** Entries never change, so a turn reads only those that are new to this process. */
  readonly #cache = new LRUCache<string, CachedRange>({
    maxSize: CACHE_CHARS,
    ttl: CACHE_TTL_MS,
    sizeCalculation: ({ chars }) => chars,
  });
  readonly #renewed = new LRUCache<string, Promise<unknown>>({ max: 1000, ttl: SHARED_TEXT_RENEW_MS });
  readonly #pages = new Semaphore(2);

  constructor(context: StoreContext, archive: Archive) {
    this.#context = context;
    this.#archive = archive;
    // A failover can take back the last writes.
    context.signals.on('gap', () => {
      this.#cache.clear();
      this.#renewed.clear();
    });
  }

  /** The length of a session's own transcript. */
  ownLength(session: Session): Promise<number> {
    return this.#context.read<number>('LLEN', treeKeys.transcript(session.transcriptId));
  }

  /** Positions `from` to `to` of a session's history, or to its end. */
  async read(session: Session, from: number, to?: number): Promise<Entry[]> {
    return (await Promise.all(segmentsOf(session, from, to).map((segment) => this.#readSegment(segment)))).flat();
  }

  /**
   * The entries before a position, or before the end, of the session's current incarnation: as many as it takes for
   * `limit` of them to be ones that people are shown, or to fill a page.
   */
  async page(
    session: Session,
    { before, limit }: { before?: number; limit: number },
  ): Promise<{ entries: Entry[]; from: number }> {
    // The transcript may have moved to the archive since the session was read.
    const own = (await this.ownLength(session)) || (await this.#archive.transcript(session.transcriptId))?.length || 0;
    const to = Math.min(before ?? Number.POSITIVE_INFINITY, pastLength(session) + own);
    let [from, missing, bytes] = [to, limit, PAGE_BYTES];
    let entries: Entry[] = [];
    await this.#pages.run(async () => {
      while (missing > 0 && bytes > 0) {
        const last = segmentsOf(session, Math.max(session.historyFrom, from - missing), from).at(-1);
        if (!last) return;
        const key = treeKeys.transcript(last.transcriptId);
        const [count, left] = await this.#context.read<[number, number]>('countBack', key, last.from, last.to, bytes);
        const more = await this.#readSegment({ ...last, from: last.to - count });
        entries = more.concat(entries);
        [from, missing, bytes] = [from - count, missing - more.filter(isShown).length, left];
      }
    });
    return { entries, from };
  }

  /** Stores a text under its hash, or puts off its expiry. */
  async keepSharedText(id: string, text: string): Promise<void> {
    let written = this.#renewed.get(id);
    if (!written) {
      written = this.#context.writer.write(['SET', globalKeys.sharedText(id), text, 'PX', String(SHARED_TEXT_TTL_MS)]);
      written.catch(() => this.#renewed.delete(id));
      this.#renewed.set(id, written);
    }
    await written;
  }

  async sharedText(id: string): Promise<string | undefined> {
    const text = await this.#context.read<string | null>('GET', globalKeys.sharedText(id));
    if (text !== null) await this.keepSharedText(id, text);
    return text ?? undefined;
  }

  /** Copies a session's own transcript to the archive, and returns its length. */
  async copyToArchive({ transcriptId }: Session): Promise<number> {
    const lines = await this.#context.read<string[]>('LRANGE', treeKeys.transcript(transcriptId), 0, -1);
    if (lines.length > 0) await this.#archive.putTranscript(transcriptId, lines);
    return lines.length;
  }

  async #readSegment({ transcriptId, from, to }: Segment): Promise<Entry[]> {
    const cached = this.#cache.get(transcriptId);
    const usable = cached && cached.from <= from && from <= cached.from + cached.entries.length;
    const known = usable ? cached : { from, entries: [], chars: 0 };
    const lines = await this.#readLines(transcriptId, known.from + known.entries.length, to);
    const entries = known.entries.concat(lines.map((line) => JSON.parse(line)));
    const chars = lines.reduce((sum, line) => sum + line.length, known.chars);
    if (lines.length > 0 && chars >= MIN_CACHED_CHARS)
      this.#cache.set(transcriptId, { from: known.from, entries, chars });
    return entries.slice(from - known.from, to - known.from);
  }

  async #readLines(id: string, from: number, to: number): Promise<string[]> {
    if (from >= to) return [];
    const openEnded = to === Number.POSITIVE_INFINITY;
    const lines = await this.#context.read<string[]>('LRANGE', treeKeys.transcript(id), from, openEnded ? -1 : to - 1);
    if (openEnded || lines.length > 0) return lines;
    const archived = await this.#archive.transcript(id);
    if (!archived)
      throw new Error(`the archived transcript ${id} is not in the data folder, which all services must share`);
    return archived.slice(from, to);
  }
}
