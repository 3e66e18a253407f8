// Files for prompts. A child can write them, so they are read as its tools would read them: a link to a secret gives nothing.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { localMachine, type Machine } from '@brood/machines';
import type { Logger } from '@brood/service';
import { cut } from '@brood/shared';
import { LRUCache } from 'lru-cache';

/** No character takes more. */
const MAX_UTF8_BYTES = 4;
const MAX_LISTED_ENTRIES = 500;
const MAX_CACHED_FILES = 2000;

/** Changes when the file does. There is none for what cannot be reached, such as a loop of links that a child made. */
export function stampOf(path: string): string | undefined {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats && `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
  } catch {
    return undefined;
  }
}

/** Reads a path under `root` again only when it has changed. What is missing or out of reach is `undefined`. */
export class FileCache {
  readonly log: Logger;
  readonly #secretPaths: string[];
  readonly #known = new LRUCache<string, Promise<unknown>>({ max: MAX_CACHED_FILES });

  constructor(secretPaths: string[], log: Logger) {
    this.log = log;
    this.#secretPaths = secretPaths;
  }

  /** What `parse` makes of a file's text, which is cut at `maxChars`. */
  parsed<T>(root: string, path: string, maxChars: number, parse: (text: string) => T | Promise<T>) {
    return this.#cached(root, path, maxChars, async (machine) => {
      const text = await readText(machine, path, maxChars);
      if (text !== undefined) return parse(text);
      // Failing the run would let one stray byte, which any child can write, stop every run of the agent.
      this.log.warn({ file: join(root, path) }, 'an instruction file is left out: save it as UTF-8');
      return parse(`[${path} is not UTF-8, so it was not loaded. Say in your reply that it must be saved as UTF-8.]`);
    });
  }

  /** The names in a folder, sorted. */
  names(root: string, path: string): Promise<string[] | undefined> | undefined {
    return this.#cached(root, path, MAX_LISTED_ENTRIES, async (machine) => {
      const names: string[] = [];
      for await (const { name } of machine.listFolder(path)) if (names.push(name) === MAX_LISTED_ENTRIES) break;
      return names.sort();
    });
  }

  #cached<T>(root: string, path: string, limit: number, read: (machine: Machine) => Promise<T>) {
    const stamp = stampOf(join(root, path));
    if (!stamp) return undefined;
    const key = JSON.stringify([root, path, limit, stamp]);
    if (!this.#known.has(key)) {
      const value = read(localMachine({ root, hidden: this.#secretPaths, sandbox: false }));
      this.#known.set(
        key,
        value.catch(() => void this.#known.delete(key)),
      );
    }
    return this.#known.get(key) as Promise<T | undefined>;
  }
}

/** There is none if the file is not UTF-8. */
async function readText(machine: Machine, path: string, max: number): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of machine.readFile(path)) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > max * MAX_UTF8_BYTES) break;
  }
  let text: string;
  try {
    // Reading may have stopped inside a character.
    const stream = bytes > max * MAX_UTF8_BYTES;
    text = new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks), { stream });
  } catch {
    return undefined;
  }
  text = text.replaceAll('\r\n', '\n').trim();
  return text.length > max ? `${cut(text, max)}\n[Cut at ${max} characters. Read the file for the rest.]` : text;
}
