// Remembers which secret files a run wrote itself, as one file for each: named by a hash, and holding its owner.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '@brood/shared';

/** Machines with the same `owner` see what each other wrote. */
export interface WrittenOptions {
  folder: string;
  owner: string;
}

export class WrittenSecrets {
  readonly #options: WrittenOptions | undefined;
  readonly #digests = new Set<string>();

  /** Without `options`, nothing outlasts this object. */
  constructor(options: WrittenOptions | undefined) {
    this.#options = options;
  }

  digestOf(content: string | Buffer): string {
    return createHash('sha256').update(`${this.#options?.owner}\0`).update(content).digest('hex');
  }

  has(digest: string): boolean {
    return this.#digests.has(digest) || (this.#options !== undefined && existsSync(join(this.#options.folder, digest)));
  }

  add(digest: string): void {
    this.#digests.add(digest);
    if (!this.#options) return;
    const { folder, owner } = this.#options;
    try {
      mkdirSync(folder, { recursive: true });
      writeFileSync(join(folder, digest), owner);
    } catch {
      // On a full disk, this turn must still be able to delete files.
    }
  }
}

/** Deletes the records of owners that no longer exist. */
export async function pruneWrittenSecrets(folder: string, exists: (owner: string) => Promise<boolean>): Promise<void> {
  for (const name of (await readdir(folder).catch(ignoring('ENOENT'))) ?? []) {
    const owner = await readFile(join(folder, name), 'utf8').catch(ignoring('ENOENT'));
    // An empty one may be in the middle of being written.
    if (owner && !(await exists(owner))) await rm(join(folder, name), { force: true });
  }
}
