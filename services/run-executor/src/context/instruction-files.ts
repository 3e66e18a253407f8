// What a system prompt takes from files: the workspace's instructions, the repository's, and the list of skills.
import { join, relative } from 'node:path';
import { isWithin } from '@brood/machines';
import type { ServiceContext } from '@brood/service';
import {
  type Actor,
  bootstrapFileNames,
  hasOwnWorkspace,
  isGuest,
  isInOwnWorkspace,
  MEMORY_FILES,
  memoizePerTick,
  placeOf,
} from '@brood/shared';
import { FileCache } from './file-cache.ts';
import { type Folders, foldersOf } from './folders.ts';
import { skillCatalogue } from './skills.ts';

/** Of these, a folder gives the first that it has. */
const REPOSITORY_FILES = ['AGENTS.md', 'CLAUDE.md'];

export type Files = { name: string; text: string }[];

export class InstructionFiles {
  readonly #cache: FileCache;
  readonly #dataDir: string;
  readonly #recent = memoizePerTick<Promise<Files>>();

  constructor({ secretPaths, log, dataDir }: ServiceContext) {
    this.#cache = new FileCache(secretPaths, log);
    this.#dataDir = dataDir;
  }

  /** Skills are loaded with `read`, so they are listed only for a session that has it. */
  async of(actor: Actor, canRead: boolean): Promise<Files> {
    const { agent, session, authority } = actor;
    if (session.lightContext) return [];
    const { root, cwd } = placeOf(actor) ?? {};
    const guest = hasOwnWorkspace(authority.principal) ? authority.principal.id : undefined;
    const key = [guest, agent.id, session.kind, root, cwd, canRead, session.machineOf, isGuest(authority.principal)];
    return this.#recent(key.join('\0'), () => this.#readAll(actor, canRead));
  }

  async #readAll(actor: Actor, canRead: boolean): Promise<Files> {
    const { bootstrapMaxChars } = actor.agent;
    const folders = foldersOf(actor, this.#dataDir);
    const files: Files = [];
    for (const { folder, path, name } of this.#bootstrapFiles(actor, folders)) {
      const text = await this.#cache.parsed(folder, path, bootstrapMaxChars, String);
      if (text) files.push({ name, text });
    }
    for (const folder of folders.inRepository) {
      const file = await this.#repositoryFile(folders, folder, bootstrapMaxChars);
      // The workspace is often the repository, or what the worktree was made from.
      if (file && !files.some(({ text }) => text === file.text)) files.push(file);
    }
    const skills = canRead && (await skillCatalogue(this.#cache, actor, folders));
    return skills ? [...files, { name: 'Skills', text: skills }] : files;
  }

  /** A guest gets the agent's instructions, and then its own instructions and memory in place of the agent's memory. */
  #bootstrapFiles(actor: Actor, { root }: Folders): { folder: string; path: string; name: string }[] {
    const paths = bootstrapFileNames(actor.session);
    const ofAgent = paths.map((path) => ({ folder: actor.agent.workspace, path, name: path }));
    if (!hasOwnWorkspace(actor.authority.principal)) return ofAgent;
    const ofGuest = isInOwnWorkspace(actor) ? paths : [];
    return [
      ...ofAgent.filter(({ path }) => !MEMORY_FILES.includes(path)),
      ...ofGuest.map((path) => ({
        folder: root,
        path,
        name: MEMORY_FILES.includes(path) ? path : `${path} of your folder`,
      })),
    ];
  }

  /** Named from the repository's top, so that children in different worktrees get the same prompt. */
  async #repositoryFile({ root, inRepository: [top = root] }: Folders, folder: string, maxChars: number) {
    const from = isWithin(root, folder) ? root : folder;
    for (const name of REPOSITORY_FILES) {
      const path = join(folder, name);
      const text = await this.#cache.parsed(from, relative(from, path), maxChars, String);
      if (text) return { name: `${relative(top, path)} of the repository`, text };
    }
    return undefined;
  }
}
