// Finds out which folders this process sees. They are recognised by their inodes, so nothing is written into them.
import { readFile, realpath, stat } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import type { Config, FolderView } from '@brood/shared';
import type { Store } from '@brood/store';
import { readOrCreateSecret } from './data-folder.ts';

/** For a folder that hosts share over the network, whose inodes say nothing to another kernel. A person writes it. */
const ID_FILE = '.brood/folder-id';
const ID_PATTERN = /^[\w-]{1,64}$/;
const DATA_ID_CHARS = 12;

interface Sighting {
  real: string;
  marks: string[];
  /** What its id file says. */
  given?: string;
}

/** Device numbers mean something only to the running kernel. */
const kernelId = readFile('/proc/sys/kernel/random/boot_id', 'utf8').catch(() => hostname());

async function look(path: string, dataId: string): Promise<Sighting | undefined> {
  const found = await stat(path, { bigint: true }).catch(() => undefined);
  if (!found?.isDirectory()) return undefined;
  const file = join(path, ID_FILE);
  const [real, text] = await Promise.all([realpath(path), readFile(file, 'utf8').catch(() => undefined)]);
  const given = text?.trim();
  if (given !== undefined && !ID_PATTERN.test(given))
    throw new Error(`${file}: must hold 1 to 64 letters, digits, "_" or "-"`);
  const inode = `${real} ${found.ino} ${found.birthtimeNs}`;
  return { real, given, marks: [`${dataId} ${inode}`, `${await kernelId} ${found.dev} ${inode}`] };
}

const pathsIn = ({ agents, harnesses, projects }: Config): Set<string> =>
  new Set([
    ...[...agents.values(), ...harnesses.values()].map(({ workspace }) => workspace),
    ...Object.values(projects).map(({ path }) => path),
  ]);

export class LocalFolders {
  readonly #store: Store;
  readonly #data: FolderView;
  readonly #seen = new Map<string, Sighting & { id: string }>();

  static async open(store: Store, dataDir: string, isExecutor: boolean): Promise<LocalFolders> {
    const id = (await readOrCreateSecret(join(dataDir, 'data-id'))).slice(0, DATA_ID_CHARS);
    await store.folders.openDataFolder({ id, path: dataDir }, isExecutor);
    return new LocalFolders(store, { id, path: dataDir });
  }

  private constructor(store: Store, data: FolderView) {
    this.#store = store;
    this.#data = data;
  }

  /** Resolves to whether a folder has appeared, or has been replaced, since the last time. */
  async scan(config: Config): Promise<boolean> {
    const changes = [...pathsIn(config)].map(async (path) => {
      const [before, now] = [this.#seen.get(path), await look(path, this.#data.id)];
      if (!now || (before?.given === now.given && before?.marks.join() === now.marks.join())) return false;
      // One that is replaced in place, as by a fresh clone, keeps its id.
      const id = await this.#store.folders.identify({ path, marks: now.marks, id: now.given ?? before?.id });
      this.#seen.set(path, { ...now, id });
      return true;
    });
    return (await Promise.all(changes)).includes(true);
  }

  /** What the fleet is told, as of the last scan. */
  async profile(config: Config): Promise<{ folders: FolderView[]; formerFolders: string[] }> {
    const paths = pathsIn(config);
    const own = [...this.#seen]
      .filter(([path]) => paths.has(path))
      .flatMap(([path, { id, real }]) => [...new Set([path, real])].map((path) => ({ id, path })));
    const folders = [this.#data, ...own];
    // Another id at a path that is still in use belongs to another host's folder, unless a person has given this folder a new one.
    const former = (await this.#store.folders.seenHere()).filter(
      ({ id, path }) =>
        !folders.some((folder) => folder.id === id) && (!paths.has(path) || this.#seen.get(path)?.given),
    );
    return { folders, formerFolders: former.map(({ id }) => id) };
  }
}
