import { dirname, join } from 'node:path';
import { isWithin } from '@brood/machines';
import { workingFolderOf } from '@brood/service';
import { type Actor, isGuest } from '@brood/shared';
import { stampOf } from './file-cache.ts';

export interface Folders {
  /** What its tools are confined to. */
  root: string;
  cwd: string;
  /** From the top of the repository that it works in down to `cwd`. Empty outside a repository. */
  inRepository: string[];
}

export function foldersOf(actor: Actor, dataDir: string): Folders {
  const { root, cwd } = workingFolderOf(actor, dataDir);
  // A repository that happens to hold the data folder is not the session's, and a guest sees nothing above its folder.
  const stopsAtRoot = isWithin(dataDir, root) || isGuest(actor.authority.principal);
  const inRepository: string[] = [];
  for (let folder = cwd; ; folder = dirname(folder)) {
    inRepository.unshift(folder);
    if (stampOf(join(folder, '.git'))) return { root, cwd, inRepository };
    if (folder === dirname(folder) || (stopsAtRoot && folder === root)) return { root, cwd, inRepository: [] };
  }
}
