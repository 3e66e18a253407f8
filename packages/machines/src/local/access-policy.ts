import { realpathSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { briefMemory } from '@brood/shared';
import { destinationOf, isWithin } from './paths.ts';

export interface ReachOptions {
  /** The workspace or worktree. It must exist. */
  root: string;
  /** The working folder, by default root. It grants nothing. */
  cwd?: string;
  /** Nothing can be changed, not even under `writable`. */
  readOnly?: boolean;
  /** More folders that can be read, at their own paths. */
  readable?: string[];
  /** Folders directly in root that cannot be changed, nor made if they are missing. */
  frozen?: string[];
  /** More folders that can be changed, at their own paths. */
  writable?: string[];
  /** Files and folders that stay out of reach, except for those above that lie inside them. They need not exist. */
  hidden?: string[];
}

export interface Zone {
  path: string;
  access: 'read' | 'write' | 'hidden';
}

/** Outermost first. Zones at one path keep their order. */
export function byDepth<Z extends { path: string }>(zones: Z[]): Z[] {
  return zones.toSorted((a, b) => a.path.length - b.path.length);
}

/** The innermost of `zones` that holds a path. They must be in order of depth. */
export function zoneAt(zones: Zone[], path: string): Zone | undefined {
  // macOS ignores case, so creating `.ENV` there would create `.env`.
  const foldsCase = process.platform === 'darwin';
  return zones.findLast((zone) =>
    foldsCase && zone.access === 'hidden'
      ? isWithin(zone.path.toLowerCase(), path.toLowerCase())
      : isWithin(zone.path, path),
  );
}

const justFollowed = briefMemory<string>();
/** Nearly every machine hides the same few paths. */
const hiddenAt = (path: string): string => justFollowed(path, () => destinationOf(path));

/** What a machine may touch, as real paths. File operations and the sandbox both go by it. */
export class Reach {
  readonly root: string;
  readonly cwd: string;
  readonly frozen: string[];
  readonly zones: Zone[];

  constructor({ root, cwd = '.', readOnly, readable = [], frozen = [], writable = [], hidden = [] }: ReachOptions) {
    try {
      this.root = realpathSync.native(root);
    } catch (cause) {
      throw new Error(`The working folder ${root} does not exist or cannot be opened.`, { cause });
    }
    this.cwd = resolve(this.root, cwd);
    this.frozen = readOnly ? [] : frozen.map((name) => join(this.root, name));
    const grant = (folder: string, access: Zone['access']): Zone[] => {
      const given = resolve(root, folder);
      const path = destinationOf(given);
      // Under root, a link on the way may be one that a command left there.
      const diverted = isWithin(resolve(root), given) && path !== join(this.root, relative(root, given));
      return diverted ? [] : [{ path, access }];
    };
    const access = readOnly ? 'read' : 'write';
    this.zones = byDepth<Zone>([
      ...readable.flatMap((folder) => grant(folder, 'read')),
      ...writable.flatMap((folder) => grant(folder, access)),
      { path: this.root, access },
      ...this.frozen.map((path): Zone => ({ path, access: 'read' })),
      ...hidden.map((path): Zone => ({ path: hiddenAt(resolve(root, path)), access: 'hidden' })),
    ]);
  }

  accessAt(realPath: string): Zone['access'] | undefined {
    // Even when root is `/`: /proc holds this process's environment.
    return isWithin('/proc', realPath) ? undefined : zoneAt(this.zones, realPath)?.access;
  }

  /** Throws, with words that follow a path, unless the access is allowed. */
  demand(needed: 'read' | 'write', realPath: string): void {
    const access = this.accessAt(realPath);
    if (access === 'write' || access === needed) return;
    if (access === 'read') throw new Error('read-only for this session');
    if (access === 'hidden' && isWithin(this.root, realPath)) throw new Error('private to Brood, and off limits');
    throw new Error(`leads outside the working folder, ${this.root}`);
  }
}
