import { existsSync, lstatSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type AccessPolicy, byDepth, type PathRule, ruleAt } from './access-policy.ts';
import { openDescriptorRef } from './file-ref.ts';
import { protectGit, type Repositories } from './git-protection.ts';
import { errorCode, isWithin } from './paths.ts';
import { FIRST_PASSED_FD } from './process.ts';
import type { SystemFiles } from './system-files.ts';

/**
 * Bubblewrap's arguments for a file system that holds the system's programs and what the policy allows.
 * Adds what bubblewrap must inherit to `descriptors`, which the caller closes even if this throws.
 */
export function planMounts(
  policy: AccessPolicy,
  system: SystemFiles,
  descriptors: number[],
  repositories: Repositories,
  secrets: PathRule[],
): { args: string[]; isWritable(path: string): boolean; afterEnd(): void } {
  for (const path of policy.frozen) makeMountPoint(path);
  const git = protectGit(policy, repositories);
  const own = [...policy.rules, ...repositories.gitMounts, ...git.rules, ...secrets].filter((rule) =>
    isPresent(policy, rule.path),
  );
  const allRules = byDepth([...system.rules.filter((rule) => existsSync(rule.path)), ...own]);
  const isVisible = (path: string) => (ruleAt(allRules, path)?.access ?? 'hidden') !== 'hidden';
  const node = system.nodeFiles.filter((path) => !isVisible(path)).map((path): PathRule => ({ path, access: 'read' }));
  const rules = allRules.filter(
    (rule) =>
      rule.access !== 'hidden' ||
      isVisible(dirname(rule.path)) ||
      allRules.some((other) => other.path === rule.path && other.access !== 'hidden'),
  );

  const args: string[] = [];
  const remounts: string[] = [];
  /** By descriptor, or a running command could swap in a link and have its target mounted. */
  const bind = (option: string, path: string) => {
    const { fd, realPath } = openDescriptorRef(path);
    args.push(option, `${FIRST_PASSED_FD + descriptors.length}`, path);
    descriptors.push(fd);
    if (realPath !== path) throw new Error(`${path} was moved while the command was starting.`);
  };
  const ancestors = writableAncestors(rules);
  for (const rule of byDepth([...node, ...tmpMounts([...node, ...rules]), ...rules])) {
    const { path, access } = rule;
    if (access === 'hidden' && statSync(path).isDirectory()) {
      args.push('--tmpfs', path);
      // Only after the folders inside it have their mount points.
      remounts.push('--remount-ro', path);
    } else if (access === 'hidden') {
      // Opening this fails. An empty file would pass for the real one, and could be committed over it.
      args.push('--ro-bind', rule.placeholder ?? '/dev/null', path);
    } else if (system.rules.includes(rule) || node.includes(rule)) {
      args.push('--ro-bind', path, path);
    } else {
      bind(access === 'write' ? '--bind-fd' : '--ro-bind-fd', path);
      const pinned = ancestors.get(rule);
      // Covered again, they stay mount points, but files can be renamed and linked across them.
      if (pinned) for (const folder of [...[...pinned].sort(), path]) bind('--bind-fd', folder);
    }
  }
  const links = system.links.flatMap(({ path, target }) => ['--symlink', target, path]);
  const isWritable = (path: string) => ruleAt(allRules, path)?.access === 'write';
  return { args: [...args, ...links, ...remounts], isWritable, afterEnd: git.afterEnd };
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

function isPresent(policy: AccessPolicy, path: string): boolean {
  try {
    return Boolean(statSync(path));
  } catch (error) {
    // A command could lock a folder so that a file in it goes unprotected, and the next one unlock it.
    const unlockable = policy.rules.some((rule) => rule.access === 'write' && isWithin(rule.path, path));
    if (errorCode(error) !== 'EACCES' || !unlockable) return false;
    throw new Error(`Commands are unavailable until the folders above ${path} can be entered again (chmod u+x).`);
  }
}

/**
 * The writable ancestors of each rule, by the rule that makes them so. A mount point cannot be renamed, so mounting them
 * on themselves keeps a command from moving a protected file to a path where the next command would find it unprotected.
 */
function writableAncestors(rules: PathRule[]): Map<PathRule, Set<string>> {
  const ancestors = new Map<PathRule, Set<string>>();
  for (const rule of rules) {
    for (let path = dirname(rule.path); path !== '/'; path = dirname(path)) {
      const enclosing = ruleAt(rules, path);
      if (enclosing?.access === 'write' && enclosing.path !== path)
        ancestors.set(enclosing, (ancestors.get(enclosing) ?? new Set<string>()).add(path));
    }
  }
  return ancestors;
}

/**
 * The top folders in /tmp that lead to a mount. Commands share /tmp, so one could otherwise move such a folder while
 * another starts, and have the mounts that hide its files land elsewhere.
 */
function tmpMounts(rules: PathRule[]): PathRule[] {
  const tops = new Set(rules.flatMap(({ path }) => /^\/tmp\/[^/]+/.exec(path) ?? []));
  return [...tops].filter((path) => !ruleAt(rules, path)).map((path) => ({ path, access: 'hidden' }));
}
