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
import type { StoreContext } from './context.ts';
import type { History } from './history.ts';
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

const keysOf = (id: string): string[] => [treeKeys.transcript(id), treeKeys.transcriptOffset(id)];

/** A transcript's first entries may be in the history database, and the rest are in Redis. */
export class Transcripts {
  readonly #context: StoreContext;
  readonly #history: History;
  /** Only an erasure changes an entry, so a turn reads only those that are new to this process. */
  readonly #cache = new LRUCache<string, CachedRange>({
    maxSize: CACHE_CHARS,
    ttl: CACHE_TTL_MS,
    sizeCalculation: ({ chars }) => chars,
  });
  readonly #renewed = new LRUCache<string, Promise<unknown>>({ max: 1000, ttl: SHARED_TEXT_RENEW_MS });
  readonly #pages = new Semaphore(2);

  constructor(context: StoreContext, history: History) {
    this.#context = context;
    this.#history = history;
    const forget = () => {
      this.#cache.clear();
      this.#renewed.clear();
    };
    // A failover can take back the last writes.
    context.signals.on('gap', forget).on('erased', forget);
  }

  /** The length of a session's own transcript. */
  async ownLength(session: Session): Promise<number> {
    const keys = [...keysOf(session.transcriptId), treeKeys.session(session.key)];
    const [offset, length] = await this.#context.read<[number, number]>('extent', ...keys);
    return offset < 0 ? this.#movedLength(session) : length;
  }

  async #movedLength({ key, transcriptId }: Session): Promise<number> {
    const moved = await this.#history.read((reader) => reader.session(key));
    return moved?.session.transcriptId === transcriptId ? moved.length : 0;
  }

  /** Positions `from` to `to` of a session's history, or to its end. */
  async read(session: Session, from: number, to?: number): Promise<Entry[]> {
    return (
      await Promise.all(segmentsOf(session, from, to).map((segment) => this.#readSegment(session, segment)))
    ).flat();
  }

  /**
   * The entries before a position, or before the end, of the session's current incarnation: as many as it takes for
   * `limit` of them to be ones that people are shown, or to fill a page.
   */
  async page(
    session: Session,
    { before, limit }: { before?: number; limit: number },
  ): Promise<{ entries: Entry[]; from: number }> {
    const own = await this.ownLength(session);
    const to = Math.min(before ?? Number.POSITIVE_INFINITY, pastLength(session) + own);
    let [from, missing, bytes] = [to, limit, PAGE_BYTES];
    let entries: Entry[] = [];
    await this.#pages.run(async () => {
      while (missing > 0 && bytes > 0) {
        const last = segmentsOf(session, Math.max(session.historyFrom, from - missing), from).at(-1);
        if (!last) return;
        const [count, left] = await this.#countBack(last, bytes);
        const more = await this.#readSegment(session, { ...last, from: last.to - count });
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

  /** How many entries at the end of a segment are read for so many bytes, and how many of those are left. */
  async #countBack({ transcriptId, from, to }: Segment, bytes: number): Promise<[number, number]> {
    let [count, left] = await this.#context.read<[number, number]>(
      'countBack',
      ...keysOf(transcriptId),
      from,
      to,
      bytes,
    );
    if (count > 0) return [count, left];
    const sizes = (await this.#history.read((reader) => reader.entrySizes(transcriptId, from, to))) ?? [];
    // At least one, so that a missing entry is reported by whoever reads it.
    do left -= sizes.at(-++count) ?? 0;
    while (count < sizes.length && left > 0);
    return [count, left];
  }

  async #readSegment(session: Session, { transcriptId, from, to }: Segment): Promise<Entry[]> {
    const cached = this.#cache.get(transcriptId);
    const usable = cached && cached.from <= from && from <= cached.from + cached.entries.length;
    const known = usable ? cached : { from, entries: [], chars: 0 };
    const lines = await this.#readLines(session, { transcriptId, from: known.from + known.entries.length, to });
    const entries = known.entries.concat(lines.map((line) => JSON.parse(line)));
    const chars = lines.reduce((sum, line) => sum + line.length, known.chars);
    if (lines.length > 0 && chars >= MIN_CACHED_CHARS)
      this.#cache.set(transcriptId, { from: known.from, entries, chars });
    return entries.slice(from - known.from, to - known.from);
  }

  async #readLines(session: Session, { transcriptId: id, from, to }: Segment): Promise<string[]> {
    if (from >= to) return [];
    const isOpenEnded = to === Number.POSITIVE_INFINITY;
    // With its session in Redis, a transcript that has nothing there is empty. Otherwise all of it has moved.
    const owner = treeKeys.session(id === session.transcriptId ? session.key : '');
    const bound = Math.min(to, Number.MAX_SAFE_INTEGER);
    const [offset, lines] = await this.#context.read<[number, string[]]>('entries', ...keysOf(id), owner, from, bound);
    let movedTo = Math.min(to, offset);
    if (offset < 0) movedTo = isOpenEnded ? await this.#movedLength(session) : to;
    if (from >= movedTo) return lines;
    const moved = await this.#history.read((reader) => reader.entries(id, from, movedTo));
    if (moved?.length !== movedTo - from) throw new Error(`the history database lacks entries of the transcript ${id}`);
    return moved.concat(lines);
  }
}
