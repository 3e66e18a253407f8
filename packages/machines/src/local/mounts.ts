import { existsSync, lstatSync, mkdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { byDepth, type Reach, type Zone, zoneAt } from './access-policy.ts';
import { gitFolderOf } from './git-folder.ts';
import { errorCode, isWithin } from './paths.ts';
import { pinDescriptor } from './file-ref.ts';
import { FIRST_PASSED_FD } from './process.ts';
import type { System } from './system-files.ts';

/** In a git folder, these name programs for git to run, or hold more git folders that do. */
const GIT_SETTINGS = ['config', 'hooks', 'config.worktree', 'commondir', 'modules', 'worktrees'];

/**
 * Bubblewrap's arguments for a file system that holds the system's programs and what is within reach.
 * Adds what bubblewrap must inherit to `descriptors`, which the caller closes even if this throws.
 */
export function planMounts(reach: Reach, system: System, descriptors: number[]): { args: string[]; afterEnd(): void } {
  for (const path of reach.frozen) makeMountPoint(path);
  const git = guardGit(reach);
  const own = [...reach.zones, ...git.zones].filter((zone) => isPresent(reach, zone.path));
  const outline = byDepth([...system.zones.filter((zone) => existsSync(zone.path)), ...own]);
  const isShown = (path: string) => (zoneAt(outline, path)?.access ?? 'hidden') !== 'hidden';
  const node = system.nodeFiles.filter((path) => !isShown(path)).map((path): Zone => ({ path, access: 'read' }));
  const zones = outline.filter(
    (zone) =>
      zone.access !== 'hidden' ||
      isShown(dirname(zone.path)) ||
      outline.some((other) => other.path === zone.path && other.access !== 'hidden'),
  );

  const args: string[] = [];
  const sealing: string[] = [];
  for (const zone of byDepth([...node, ...anchorsFor(zones), ...zones])) {
    const { path, access } = zone;
    if (access === 'hidden' && statSync(path).isDirectory()) {
      args.push('--tmpfs', path);
      // Only after the folders inside it have their mount points.
      sealing.push('--remount-ro', path);
    } else if (access === 'hidden') {
      // Opening this fails. An empty file would pass for the real one, and could be committed over it.
      args.push('--ro-bind', '/dev/null', path);
    } else if (system.zones.includes(zone) || node.includes(zone)) {
      args.push('--ro-bind', path, path);
    } else {
      // By descriptor, or a running command could swap in a link and have its target mounted.
      const { fd, realPath } = pinDescriptor(path);
      args.push(access === 'write' ? '--bind-fd' : '--ro-bind-fd', `${FIRST_PASSED_FD + descriptors.length}`, path);
      descriptors.push(fd);
      if (realPath !== path) throw new Error(`${path} was moved while the command was starting.`);
    }
  }
  return { args: [...args, ...sealing], afterEnd: git.afterEnd };
}

/** A mount cannot keep a missing folder missing, or hold a link in place. */
function makeMountPoint(path: string): void {
  try {
    mkdirSync(path);
    // `git clean` and `git stash -u` would fail on an empty folder that they cannot remove.
    writeFileSync(join(path, '.gitignore'), '# Brood made this folder to keep agents out of it.\n/.gitignore\n', {
      flag: 'wx',
    });
  } catch (error) {
    // If we may not make it, neither may the command, unless it owns the folder above and so can unlock that.
    const isOurs = statSync(dirname(path)).uid === process.getuid?.();
    const code = errorCode(error);
    if (code === 'EROFS' || (code === 'EACCES' && !isOurs)) return;
    if (code !== 'EEXIST') throw new Error(`Commands are unavailable until ${path} can be made (${code}).`);
  }
  if (lstatSync(path).isSymbolicLink()) {
    throw new Error(
      `Commands are unavailable: ${path} is a symbolic link, which the sandbox cannot protect. Make it a folder.`,
    );
  }
}

function isPresent(reach: Reach, path: string): boolean {
  try {
    return Boolean(statSync(path));
  } catch (error) {
    // A command could lock a folder so that a file in it goes unprotected, and the next one unlock it.
    const unlockable = reach.zones.some((zone) => zone.access === 'write' && isWithin(zone.path, path));
    if (errorCode(error) !== 'EACCES' || !unlockable) return false;
    throw new Error(`Commands are unavailable until the folders above ${path} can be entered again (chmod u+x).`);
  }
}

/**
 * The writable folders above each zone. A mount point cannot be renamed, so mounting them on themselves keeps a
 * command from moving a protected file to a path where the next command would find it bare.
 */
function anchorsFor(zones: Zone[]): Zone[] {
  const anchors = new Set<string>();
  for (const zone of zones) {
    for (let path = dirname(zone.path); path !== '/'; path = dirname(path)) {
      const holder = zoneAt(zones, path);
      if (holder?.access === 'write' && holder.path !== path) anchors.add(path);
    }
  }
  return [...anchors].map((path) => ({ path, access: 'write' }));
}

/** Lets a command commit, but not choose what the user's own git will run. */
function guardGit(reach: Reach): { zones: Zone[]; afterEnd(): void } {
  const entryAt = (path: string) => lstatSync(path, { throwIfNoEntry: false });
  const readOnly = (paths: string[]) =>
    paths.filter((path) => reach.accessAt(path) === 'write').map((path): Zone => ({ path, access: 'read' }));
  const dotGit = join(reach.root, '.git');
  const pointer = entryAt(dotGit)?.isFile() ? [dotGit] : [];
  const folder = gitFolderOf(reach.root);
  if (reach.accessAt(folder) !== 'write' || !entryAt(folder)?.isDirectory()) {
    return { zones: readOnly(pointer), afterEnd() {} };
  }

  /** Acts on an entry of the git folder itself, wherever a link may since have been made to lead. */
  const tryInFolder = (name: string, act: (path: string) => void) => {
    let held: ReturnType<typeof pinDescriptor> | undefined;
    try {
      held = pinDescriptor(folder);
      if (held.realPath === folder) act(join(held.heldPath, name));
    } catch {
      // If we may not change the folder, neither may the command.
    } finally {
      held?.release();
    }
  };
  if (!entryAt(join(folder, 'hooks'))) tryInFolder('hooks', (path) => mkdirSync(path));

  const present = GIT_SETTINGS.filter((name) => entryAt(join(folder, name)));
  const settings = present.map((name) => join(folder, name));
  // A mount cannot hold a link in place, or keep a missing file missing.
  const guardable = present.includes('config') && !settings.some((path) => entryAt(path)?.isSymbolicLink());
  return {
    zones: readOnly([...pointer, ...(guardable ? settings : [folder])]),
    afterEnd() {
      // This file would send git elsewhere for its settings and hooks. Git never adds one to an existing folder.
      if (!present.includes('commondir')) tryInFolder('commondir', (path) => rmSync(path, { force: true }));
    },
  };
}
