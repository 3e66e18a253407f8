import { statSync } from 'node:fs';
import { join } from 'node:path';
import { localMachine } from '@brood/machines';
import type { Logger } from '@brood/service';
import { type Actor, type Agent, bootstrapFileNames, briefMemory, cut } from '@brood/shared';

/** No character takes more. */
const MAX_UTF8_BYTES = 4;

export type Files = { name: string; text: string }[];

/** Changes when the file does. There is none for what cannot be reached, such as a loop of links that a child made. */
function stampOf(path: string): string | undefined {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats && `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
  } catch {
    return undefined;
  }
}

/** The workspace's instruction files, read again only when they change. */
export class InstructionFiles {
  readonly #secretPaths: string[];
  readonly #log: Logger;
  readonly #known = new Map<string, { stamp: string; text: Promise<string> }>();
  readonly #recent = briefMemory<Promise<Files>>();

  constructor(secretPaths: string[], log: Logger) {
    this.#log = log;
    this.#secretPaths = secretPaths;
  }

  of({ agent, session }: Actor): Promise<Files> {
    const names = bootstrapFileNames(session);
    return this.#recent(`${agent.id} ${names}`, () => this.#readAll(agent, names));
  }

  async #readAll(agent: Agent, names: string[]): Promise<Files> {
    const files = [];
    for (const name of names) {
      const stamp = stampOf(join(agent.workspace, name));
      const text = stamp && (await this.#text(agent, name, stamp));
      if (text) files.push({ name, text });
    }
    return files;
  }

  #text(agent: Agent, name: string, stamp: string): Promise<string> {
    const key = `${agent.id} ${name}`;
    const known = this.#known.get(key);
    if (known?.stamp === stamp) return known.text;
    // A child can write these files, so they are read as its tools would read them: a link to a secret gives nothing.
    const text = this.#read(agent, name).catch(() => {
      this.#known.delete(key);
      return '';
    });
    this.#known.set(key, { stamp, text });
    return text;
  }

  async #read({ workspace, bootstrapMaxChars: max }: Agent, name: string): Promise<string> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of localMachine({ root: workspace, hidden: this.#secretPaths, sandbox: false }).readFile(
      name,
    )) {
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
      // Failing the run would let one stray byte, which any child can write, stop every run of the agent.
      this.#log.warn({ file: join(workspace, name) }, 'an instruction file is left out: save it as UTF-8');
      return `[${name} is not UTF-8, so its instructions were not loaded. Say in your reply that it must be saved as UTF-8.]`;
    }
    text = text.replaceAll('\r\n', '\n').trim();
    return text.length > max ? `${cut(text, max)}\n[Cut at ${max} characters. Read the file for the rest.]` : text;
  }
}
