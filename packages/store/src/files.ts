// A session's attachments, images, PDFs and diff. They are stored in Redis by `putFile`, and soon move to the database.
import {
  ATTACHMENTS_FILE,
  type Attachment,
  DIFF_FILE,
  LIVE_DIFF_FILE,
  type LiveDiff,
  MEDIA_ID,
  pdfTextFile,
  type Session,
  type WorktreeDiff,
} from '@brood/shared';
import { LRUCache } from 'lru-cache';
import type { History } from './history.ts';
import { treeKeys } from './keys.ts';
import { heapShare } from './memory.ts';
import type { Read } from './reader.ts';

const CACHE_TTL_MS = 10 * 60_000;

export class Files {
  readonly #read: Read;
  readonly #history: History;
  /** Every model call of a run sends its images again, and they never change. */
  readonly #media = new LRUCache<string, string>({
    maxSize: heapShare(1 / 64),
    ttl: CACHE_TTL_MS,
    sizeCalculation: (data) => data.length + 1,
  });

  constructor(read: Read, history: History) {
    this.#read = read;
    this.#history = history;
  }

  forgetCached(): void {
    this.#media.clear();
  }

  async attachments({ transcriptId }: Session): Promise<Attachment[]> {
    return JSON.parse((await this.#find([transcriptId], ATTACHMENTS_FILE)) ?? '[]');
  }

  /** The changes in a session's worktree as of its last turn. There are none before the first, or once it is deleted. */
  async diff(session: Session | undefined): Promise<WorktreeDiff> {
    const json = session && (await this.#find([session.transcriptId], DIFF_FILE));
    return json === undefined ? { patch: '', truncated: false } : JSON.parse(json);
  }

  async liveDiff({ transcriptId }: Session): Promise<LiveDiff | undefined> {
    const json = await this.#find([transcriptId], LIVE_DIFF_FILE);
    return json === undefined ? undefined : JSON.parse(json);
  }

  /** An image or a PDF, in base64. */
  async media(session: Session, id: string): Promise<string | undefined> {
    return MEDIA_ID.test(id) ? this.#findMedia(session, id) : undefined;
  }

  async pdfText(session: Session, id: string): Promise<string | undefined> {
    const json = await this.#findMedia(session, pdfTextFile(id));
    return json && JSON.parse(json);
  }

  /** A fork also has those of the sessions whose history it shares. */
  async #findMedia({ transcriptId, past }: Session, name: string): Promise<string | undefined> {
    const cacheKey = `${transcriptId} ${name}`;
    const cached = this.#media.get(cacheKey);
    const data = cached ?? (await this.#find([transcriptId, ...past.map((segment) => segment.transcriptId)], name));
    if (cached === undefined && data !== undefined) this.#media.set(cacheKey, data);
    return data;
  }

  async #find(transcriptIds: string[], name: string): Promise<string | undefined> {
    for (const id of transcriptIds) {
      const data = await this.#read<string | null>('HGET', treeKeys.files(id), name);
      if (data !== null) return data;
    }
    for (const id of transcriptIds) {
      const data = await this.#history.read((reader) => reader.file(id, name));
      if (data !== undefined) return data;
    }
    return undefined;
  }
}
