// The ids of folders, which tell one folder from another at the same path on another host. See lua/folders.lua.

import { createHash } from 'node:crypto';
import { hostname } from 'node:os';
import { sep } from 'node:path';
import type { FolderView, Session } from '@brood/shared';
import { LRUCache } from 'lru-cache';
import type { StoreContext } from './context.ts';
import type { Installation } from './installation.ts';
import { globalKeys } from './keys.ts';
import { readJson } from './reader.ts';
import { ignore } from './signals.ts';

export interface SeenFolder {
  path: string;
  /** Any two sightings that share one of these are of the same folder. */
  marks: string[];
  /** Its id, if that is known already. */
  id?: string;
}

/** It changes only when a guest's data is erased. */
const GUEST_FOLDER_TTL_MS = 10_000;

const idFrom = (...parts: string[]): string => createHash('sha256').update(parts.join('\0')).digest('hex').slice(0, 12);

/** The id of the innermost of these folders that holds a path. */
function idAround(folders: FolderView[], path: string): string | undefined {
  const around = folders.filter((folder) => (path + sep).startsWith(folder.path.replace(/\/?$/, sep)));
  return around.sort((a, b) => b.path.length - a.path.length)[0]?.id;
}

export class FolderRegistry {
  /** The id of this process's data folder. */
  dataId = '';
  readonly #context: StoreContext;
  readonly #installation: Installation;
  readonly #ofGuests = new LRUCache<string, string>({ max: 10_000, ttl: GUEST_FOLDER_TTL_MS });
  #idsSince = 0;
  #firstDataId: string | undefined;

  constructor(context: StoreContext, installation: Installation) {
    this.#context = context;
    this.#installation = installation;
    context.fleet.on('tick', () => {
      if (this.#idsSince && !this.#firstDataId) this.#learnFirst().catch(ignore);
    });
  }

  async openDataFolder({ id, path }: FolderView, isExecutor: boolean): Promise<void> {
    this.dataId = id;
    [this.#idsSince] = await Promise.all([
      this.#installation.folderIdsSince(),
      this.#learnFirst(isExecutor ? id : undefined),
      this.identify({ id, path, marks: [] }),
    ]);
  }

  async #learnFirst(proposed?: string): Promise<void> {
    this.#firstDataId = (await this.#installation.firstDataFolder(proposed)) ?? this.#firstDataId;
  }

  /**
   * Records that this process sees a folder, and resolves to its id. One that is new to the fleet succeeds whatever its
   * data folder had at that path, as after a fresh clone or a restore, unless a live process still has that one.
   */
  identify({ path, marks, id }: SeenFolder): Promise<string> {
    const ids = { given: id, usual: idFrom(this.dataId, path), fresh: idFrom(this.dataId, path, ...marks) };
    const where = JSON.stringify({ path, host: hostname() });
    const hashed = marks.map((mark) => idFrom(mark));
    return this.#context.writer.write(['identifyFolder', ids, hashed, this.dataId, path, where]);
  }

  /** The folders that a session works in. One from before folders had ids is where the only data folder was then. */
  of({ folders, createdAt }: Session): string[] | undefined {
    return folders ?? (createdAt < this.#idsSince && this.#firstDataId ? [this.#firstDataId] : undefined);
  }

  /** The id of the data folder that holds a guest's own workspace. With `mayBeHere`, one that has none gets this one. */
  async ofGuest(principalId: string, mayBeHere = false): Promise<string | undefined> {
    const known = this.#ofGuests.get(principalId);
    if (known) return known;
    const { read, writer } = this.#context;
    const key = globalKeys.guestFolders;
    const id =
      (await read<string | null>('HGET', key, principalId)) ??
      (mayBeHere
        ? await writer.write<string>(['HSETNX', key, principalId, this.dataId], ['HGET', key, principalId])
        : undefined);
    this.#ofGuests.set(principalId, id);
    return id;
  }

  /** Lets a guest's next run start a workspace on any host. */
  async forgetGuest(principalId: string): Promise<void> {
    await this.#context.writer.write(['HDEL', globalKeys.guestFolders, principalId]);
    this.#ofGuests.delete(principalId);
  }

  /** Where it was seen last. */
  find(id: string): Promise<{ path: string; host: string } | undefined> {
    return readJson(this.#context.read, 'HGET', globalKeys.folders, id);
  }

  /** The folders that processes on this data folder have ever seen. */
  async seenHere(): Promise<FolderView[]> {
    const pairs = await this.#context.read<string[]>('HGETALL', globalKeys.foldersOfData(this.dataId));
    return pairs.flatMap((id, at) => (at % 2 === 0 ? { id, path: pairs[at + 1] ?? '' } : []));
  }

  /** For a path that exists here. Outside the workspaces and projects, the data folder stands for the host. */
  idOfLocal(path: string): string {
    return this.#ownAround(path) ?? this.dataId;
  }

  /**
   * The id of the workspace or project that holds a path: on the host that has the folder `near`, else here, else on
   * any executor, else wherever it was seen last.
   */
  async locate(path: string, near?: string): Promise<string | undefined> {
    const { fleet, read } = this.#context;
    const own = this.#ownAround(path);
    if (own && (!near || fleet.profile.has.has(`folder ${near}`))) return own;
    const found = [...fleet.profiles].flatMap(([process, { folders, has }]) => {
      const id = fleet.members[process]?.services['run-executor'] !== undefined && idAround(folders.slice(1), path);
      return id ? { id, isNear: has.has(`folder ${near}`) } : [];
    });
    const any = found[Math.floor(Math.random() * found.length)];
    const id = found.find(({ isNear }) => isNear)?.id ?? own ?? any?.id;
    return id ?? (await read<string | null>('HGET', globalKeys.folderAtPath, path)) ?? undefined;
  }

  #ownAround(path: string): string | undefined {
    return idAround(this.#context.fleet.profile.folders.slice(1), path);
  }
}
