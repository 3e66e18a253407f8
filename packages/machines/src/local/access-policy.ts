import { realpathSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { memoizePerTick } from '@brood/shared';
import { type FileView, HOST_VIEW } from './file-view.ts';
import { isWithin, resolveSymlinks } from './paths.ts';
import { SECRET_ADVICE, SecretFiles, type SecretOptions } from './secrets/secret-files.ts';

export interface AccessOptions {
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
  /** Files and folders that cannot be accessed, except for granted folders inside them. They need not exist. */
  hidden?: string[];
  /** Secret files, such as `.env`, are hidden at any depth unless this is false. */
  secrets?: SecretOptions | false;
}

export interface PathRule {
  path: string;
  access: 'read' | 'write' | 'hidden';
  /** A file that commands find in place of a hidden one. */
  placeholder?: string;
}

/** Outermost first. Rules for the same path keep their order. */
export function byDepth<Z extends { path: string }>(rules: Z[]): Z[] {
  return rules.toSorted((a, b) => a.path.length - b.path.length);
}

/** The innermost rule that covers a path. `rules` must be sorted by depth. */
export function ruleAt(rules: PathRule[], path: string): PathRule | undefined {
  // macOS ignores case, so creating `.ENV` there would create `.env`.
  const foldsCase = process.platform === 'darwin';
  return rules.findLast((rule) =>
    foldsCase && rule.access === 'hidden'
      ? isWithin(rule.path.toLowerCase(), path.toLowerCase())
      : isWithin(rule.path, path),
  );
}

const recentRealPaths = memoizePerTick<string>();
/** Cached, because nearly every machine hides the same few paths. */
const cachedRealPath = (path: string): string => recentRealPaths(path, () => resolveSymlinks(path));

/** What a machine may read and write, as real paths. File operations and the sandbox both enforce it. */
export class AccessPolicy {
  readonly root: string;
  readonly cwd: string;
  readonly frozen: string[];
  readonly rules: PathRule[];
  readonly secrets: SecretFiles | undefined;
  /** A sandbox that has overlays puts its own here while it is open. */
  view: FileView = HOST_VIEW;

  constructor(options: AccessOptions) {
    const { root, cwd = '.', readOnly, readable = [], frozen = [], writable = [], hidden = [], secrets = {} } = options;
    try {
      this.root = realpathSync.native(root);
    } catch (cause) {
      throw new Error(`The working folder ${root} does not exist or cannot be opened.`, { cause });
    }
    this.cwd = resolve(this.root, cwd);
    this.frozen = readOnly ? [] : frozen.map((name) => join(this.root, name));
    const grant = (folder: string, access: PathRule['access']): PathRule[] => {
      const given = resolve(root, folder);
      const path = resolveSymlinks(given);
      // Under root, a symlink in the path may have been planted by a command.
      const isRedirected = isWithin(resolve(root), given) && path !== join(this.root, relative(root, given));
      return isRedirected ? [] : [{ path, access }];
    };
    const access = readOnly ? 'read' : 'write';
    this.rules = byDepth<PathRule>([
      ...readable.flatMap((folder) => grant(folder, 'read')),
      ...writable.flatMap((folder) => grant(folder, access)),
      { path: this.root, access },
      ...this.frozen.map((path): PathRule => ({ path, access: 'read' })),
      ...hidden.map((path): PathRule => ({ path: cachedRealPath(resolve(root, path)), access: 'hidden' })),
    ]);
    this.secrets = secrets ? new SecretFiles(this, secrets) : undefined;
  }

  accessAt(realPath: string): PathRule['access'] | undefined {
    // Even when root is `/`: /proc holds this process's environment.
    return isWithin('/proc', realPath) ? undefined : ruleAt(this.rules, realPath)?.access;
  }

  /** Throws unless the access is allowed. The caller puts the path before the message. `askedAs` may be a link. */
  assertAccess(needed: 'read' | 'write', realPath: string, askedAs?: string): void {
    const access = this.accessAt(realPath);
    if (access === 'write' || access === needed) {
      if (this.secrets?.hides(realPath, askedAs)) throw new Error(`a secret file, and off limits. ${SECRET_ADVICE}`);
      return;
    }
    if (access === 'read') throw new Error('read-only for this session');
    if (access === 'hidden' && isWithin(this.root, realPath)) throw new Error('private to Brood, and off limits');
    throw new Error(`leads outside the working folder, ${this.root}`);
  }
}
