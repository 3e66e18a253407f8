import { join } from 'node:path';
import type { ServiceContext } from '@brood/service';
import type { Actor } from '@brood/shared';

/** What a session's tools must not read, and so what a checkpoint must not put into the repository. */
export function hiddenPathsOf({ secretPaths }: ServiceContext, { session: { place } }: Actor): string[] {
  // A workspace's is among those already, and a worktree has only what the user chose to put there.
  return place?.project && !place.worktreeOf
    ? [...secretPaths, join(place.root, '.env'), join(place.cwd, '.env')]
    : secretPaths;
}
