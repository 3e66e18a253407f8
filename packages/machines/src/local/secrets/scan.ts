// Finds the files in a folder whose names may mean a secret. Listings are cached, so a repeat costs one lstat a folder.
import { lstatSync, readdirSync } from 'node:fs';
import { setImmediate as yieldToOthers } from 'node:timers/promises';
import { errorCode } from '../paths.ts';
import { INSTALLED_FOLDERS, SETTINGS, type SecretKind, secretKindOf } from './kinds.ts';

/** A folder's ctime may be this coarse, so a listing that soon after a change may miss the next one. */
const CLOCK_STEP_MS = 2000;
/** Others get the event loop after this many, which take a few milliseconds. */
const FOLDERS_AT_ONCE = 500;
/** Longer than a model takes to reply. */
const KEEP_LISTINGS_MS = 300_000;
/** About 60 MB, for all of a process's workspaces and worktrees. */
const MAX_CACHED_FOLDERS = 200_000;
/** The large folders in a git folder. */
const GIT_DATA = ['objects', 'refs', 'logs', 'lfs', 'rr-cache'];

export interface Candidate {
  path: string;
  kind: SecretKind;
}

export interface Scan {
  files: Candidate[];
  /** The folders that have a `.git` of any kind. */
  checkouts: string[];
  /** Folders that could not be looked through. */
  locked: string[];
}

interface Folder {
  path: string;
  isGit: boolean;
  isCheckout?: boolean;
  /** When it was listed, if that listing can be used again. */
  ctimeMs?: number;
  ino?: number;
  files: Candidate[];
  folders: Folder[];
}

const cached = new Map<string, { top: Folder; folders: number; expiry: NodeJS.Timeout }>();

const unlisted = (path: string, isGit: boolean): Folder => ({ path, isGit, files: [], folders: [] });

interface ScanOptions {
  /** Root is a git folder. */
  isGit?: boolean;
  /** Also looks through installed packages and git's data. */
  isWhole?: boolean;
}

/** Nothing is skipped for what it holds, since a command could put that there. */
export async function scanFolder(
  root: string,
  skipped: ReadonlySet<string>,
  { isGit = false, isWhole = false }: ScanOptions = {},
): Promise<Scan> {
  const key = `${isGit} ${isWhole} ${root}`;
  const known = cached.get(key) ?? {
    top: unlisted(root, isGit),
    folders: 0,
    expiry: setTimeout(() => cached.delete(key), KEEP_LISTINGS_MS).unref(),
  };
  cached.delete(key);
  cached.set(key, known);
  known.expiry.refresh();

  const scan: Scan = { files: [], checkouts: [], locked: [] };
  const pending = [known.top];
  let count = 0;
  for (let folder = pending.pop(); folder; folder = pending.pop()) {
    if (++count % FOLDERS_AT_ONCE === 0) await yieldToOthers();
    if (skipped.has(folder.path)) continue;
    try {
      if (!refresh(root, folder, isWhole)) continue;
    } catch (error) {
      const code = errorCode(error) ?? '';
      if (code === 'EACCES') scan.locked.push(folder.path);
      else if (!['ENOENT', 'ENOTDIR', 'ENAMETOOLONG'].includes(code)) throw error;
      continue;
    }
    if (folder.isCheckout) scan.checkouts.push(folder.path);
    for (const file of folder.files) scan.files.push(file);
    for (const inner of folder.folders) pending.push(inner);
  }
  known.folders = count;
  dropLeastRecent();
  return scan;
}

function dropLeastRecent(): void {
  let total = [...cached.values()].reduce((sum, { folders }) => sum + folders, 0);
  for (const [key, { folders, expiry }] of cached) {
    if (total <= MAX_CACHED_FOLDERS || cached.size === 1) return;
    clearTimeout(expiry);
    cached.delete(key);
    total -= folders;
  }
}

/** Lists a folder unless it is unchanged. False if it is a folder no more. */
function refresh(root: string, folder: Folder, isWhole: boolean): boolean {
  const stats = lstatSync(folder.path, { throwIfNoEntry: false });
  if (!stats?.isDirectory()) return false;
  if (stats.ctimeMs === folder.ctimeMs && stats.ino === folder.ino) return true;

  const isSettled = Date.now() - stats.ctimeMs > CLOCK_STEP_MS;
  const prefix = folder.path === '/' ? '/' : `${folder.path}/`;
  // With the dot, this also fails on a folder that can be listed but not entered.
  const entries = readdirSync(`${prefix}.`, { withFileTypes: true });
  const isGitTop = folder.isGit && entries.some(({ name }) => name === 'HEAD');
  const before = new Map(folder.folders.map((inner) => [inner.path, inner]));
  const [files, folders]: [Candidate[], Folder[]] = [[], []];
  for (const entry of entries) {
    const { name } = entry;
    const path = prefix + name;
    if (!entry.isDirectory()) {
      const isGitConfig = isGitTop && (name === 'config' || name === 'config.worktree');
      const kind = isGitConfig ? SETTINGS : secretKindOf(path.slice(root.length));
      if (kind) files.push({ path, kind });
    } else if (isWhole || !(isGitTop ? GIT_DATA : INSTALLED_FOLDERS).includes(name)) {
      folders.push(before.get(path) ?? unlisted(path, folder.isGit || name === '.git'));
    }
  }
  const isCheckout = entries.some(({ name }) => name === '.git');
  Object.assign(folder, { files, folders, isCheckout, ino: stats.ino, ctimeMs: isSettled ? stats.ctimeMs : undefined });
  return true;
}
