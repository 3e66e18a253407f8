// What has left Redis's memory, as files in the data folder.
import { createHash, randomUUID } from 'node:crypto';
import { constants } from 'node:fs';
import { mkdir, open, readdir, readFile, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { ignoring, type Session } from '@brood/shared';

async function syncFolder(path: string): Promise<void> {
  const folder = await open(path, 'r');
  await folder.sync().finally(() => folder.close());
}

/** Writes over the start of a file without shortening it, and returns when that is on disk. */
async function writeDurably(path: string, content: string | Buffer): Promise<void> {
  const made = await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  const file = await open(path, constants.O_WRONLY | constants.O_CREAT, 0o600);
  try {
    await file.writeFile(content);
    await file.sync();
  } finally {
    await file.close();
  }
  for (let folder = dirname(path); ; folder = dirname(folder)) {
    await syncFolder(folder);
    if (made === undefined || folder === dirname(made)) return;
  }
}

const readIfThere = (path: string): Promise<string | undefined> => readFile(path, 'utf8').catch(ignoring('ENOENT'));

/** A session's files, newest first. The last, beside the folder, is where format 1 put its only one. */
async function versionsIn(folder: string): Promise<string[]> {
  const names = (await readdir(folder).catch(ignoring('ENOENT'))) ?? [];
  const versions = names.filter((name) => name.endsWith('.json')).map((name) => Number.parseInt(name, 10));
  return [...versions.sort((a, b) => b - a).map((version) => join(folder, `${version}.json`)), `${folder}.json`];
}

export async function replaceDurably(path: string, content: string | Buffer): Promise<void> {
  const draft = `${path}.${randomUUID()}`;
  await writeDurably(draft, content);
  await rename(draft, path);
  await syncFolder(dirname(path));
}

export class Archive {
  readonly #folder: string;

  constructor(dataDir: string) {
    this.#folder = join(dataDir, 'archive');
  }

  #transcriptPath(id: string): string {
    return join(this.#folder, 'transcripts', id.slice(0, 2), `${id}.jsonl`);
  }

  #sessionPath(key: string): string {
    const name = createHash('sha256').update(key).digest('hex');
    return join(this.#folder, 'sessions', name.slice(0, 2), name);
  }

  /** A transcript only grows, so a late write of an earlier state repeats bytes that are there, and harms nothing. */
  putTranscript(id: string, lines: string[]): Promise<void> {
    return writeDurably(this.#transcriptPath(id), `${lines.join('\n')}\n`);
  }

  async transcript(id: string): Promise<string[] | undefined> {
    return (await readIfThere(this.#transcriptPath(id)))?.split('\n').slice(0, -1);
  }

  removeTranscript(id: string): Promise<void> {
    return rm(this.#transcriptPath(id), { force: true });
  }

  /** Each version has its own file, so a late write of an earlier one cannot take the place of a later. */
  async putSession({ version, ...data }: Session): Promise<void> {
    const folder = this.#sessionPath(data.key);
    await replaceDurably(join(folder, `${version}.json`), JSON.stringify(data));
    for (const path of (await versionsIn(folder)).slice(1)) await rm(path, { force: true });
  }

  /** At version 0, so that saving it puts it back in Redis. */
  async session(key: string): Promise<Session | undefined> {
    const folder = this.#sessionPath(key);
    const [latest = ''] = await versionsIn(folder);
    const json = await readIfThere(latest);
    if (json === undefined) return latest === `${folder}.json` ? undefined : this.session(key);
    const session: Session = { ...JSON.parse(json), version: 0 };
    return session.updatedAt <= Number(await readIfThere(`${folder}.json.deleted`)) ? undefined : session;
  }

  /** Leaves a tombstone, so that no write still on its way can bring the session back as it was at `upTo` or before. */
  async deleteSession(key: string, upTo: number): Promise<void> {
    const folder = this.#sessionPath(key);
    await replaceDurably(`${folder}.json.deleted`, String(upTo));
    for (const path of await versionsIn(folder)) await rm(path, { force: true });
  }
}
