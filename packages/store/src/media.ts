// The bytes of images and PDFs: a folder for each session in the data folder, which lasts as long as the session.
import { createHash } from 'node:crypto';
import { copyFile, link, mkdir, readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { type Change, ignoring, MEDIA_ID, type MediaFile, type Session } from '@brood/shared';
import { replaceDurably } from './archive.ts';
import type { Records } from './records.ts';

const TEXT_SUFFIX = '.txt';

export class MediaFiles {
  readonly #root: string;
  readonly #records: Records;
  /** The sessions that were given files while a change was being decided. */
  readonly #written = new WeakMap<Change, Session[]>();

  constructor(dataDir: string, records: Records) {
    this.#root = join(dataDir, 'media');
    this.#records = records;
  }

  /** A key can be used again after a delete. A tombstone has its session's folder. */
  #folderOf({ key, remainsOf = key, createdAt }: Session): string {
    const name = createHash('sha256').update(`${createdAt} ${remainsOf}`).digest('hex');
    return join(this.#root, name.slice(0, 2), name);
  }

  /** Stores files before the commit that refers to them. For a `change`, `sweep` must follow. */
  async put(session: Session, files: MediaFile[], change?: Change): Promise<void> {
    if (files.length === 0) return;
    const folder = this.#folderOf(session);
    if (change) this.#noteWritten(change, session);
    for (const { media, bytes, text } of files) {
      await replaceDurably(join(folder, media.id), bytes);
      if (text) await replaceDurably(join(folder, media.id + TEXT_SUFFIX), text);
    }
    if (!change) await this.#removeIfOrphaned(session);
  }

  /** Gives a fork its parent's files, as hard links: the bytes go with the last session that has them. */
  async share(parent: Session, fork: Session, change: Change): Promise<void> {
    const [from, to] = [this.#folderOf(parent), this.#folderOf(fork)];
    const names = await readdir(from).catch(ignoring('ENOENT'));
    if (!names) return;
    this.#noteWritten(change, fork);
    await mkdir(to, { recursive: true, mode: 0o700 });
    // Not a draft that is still being written.
    for (const name of names.filter((one) => MEDIA_ID.test(one.replace(TEXT_SUFFIX, '')))) {
      const paths = [join(from, name), join(to, name)] as const;
      // A file can have only so many links.
      await link(...paths).catch(() => copyFile(...paths).catch(ignoring('ENOENT')));
    }
  }

  /** Removes what was stored for sessions that these changes did not create after all. */
  async sweep(changes: Change[]): Promise<void> {
    for (const session of changes.flatMap((change) => this.#written.get(change) ?? [])) {
      await this.#removeIfOrphaned(session);
    }
  }

  /** Undefined for what is not an id. */
  pathOf(session: Session, id: string): string | undefined {
    return MEDIA_ID.test(id) ? join(this.#folderOf(session), id) : undefined;
  }

  bytes(session: Session, id: string): Promise<Buffer | undefined> {
    return readFile(join(this.#folderOf(session), id)).catch(ignoring('ENOENT'));
  }

  /** A PDF's text. */
  text(session: Session, id: string): Promise<string | undefined> {
    return readFile(join(this.#folderOf(session), id + TEXT_SUFFIX), 'utf8').catch(ignoring('ENOENT'));
  }

  remove(session: Session): Promise<void> {
    return rm(this.#folderOf(session), { recursive: true, force: true });
  }

  #noteWritten(change: Change, session: Session): void {
    this.#written.set(change, [...(this.#written.get(change) ?? []), session]);
  }

  async #removeIfOrphaned(session: Session): Promise<void> {
    if ((await this.#records.session(session.key))?.createdAt !== session.createdAt) await this.remove(session);
  }
}
