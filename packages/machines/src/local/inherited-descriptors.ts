import { existsSync, openSync, readdirSync, readFileSync } from 'node:fs';

const DESCRIPTORS = '/proc/self/fdinfo';
/** Linux's flag for a descriptor that children do not inherit. Node lacks the name. */
const O_CLOEXEC = 0o2000000;

type StdioEntry = 'pipe' | 'ignore' | number;

let masks: StdioEntry[] | undefined;

/**
 * Extends a child's `stdio` to put /dev/null over each descriptor that our parent process left open. Node and
 * bubblewrap both pass those on, and one may be a file, a folder or a socket that a command must not have.
 */
export function maskInheritedFds(stdio: StdioEntry[]): StdioEntry[] {
  masks ??= findMasks();
  return [...stdio, ...masks.slice(stdio.length)];
}

function findMasks(): StdioEntry[] {
  const open = existsSync(DESCRIPTORS) ? readdirSync(DESCRIPTORS).map(Number) : [];
  const inherited = open.filter((fd) => fd > 2 && isInheritable(fd));
  if (inherited.length === 0) return [];
  const devNull = openSync('/dev/null', 'r');
  return Array.from({ length: Math.max(...inherited) + 1 }, (_, fd) => (inherited.includes(fd) ? devNull : 'ignore'));
}

function isInheritable(fd: number): boolean {
  try {
    const flags = /^flags:\s*(\d+)/m.exec(readFileSync(`${DESCRIPTORS}/${fd}`, 'utf8'))?.[1] ?? '0';
    return (Number.parseInt(flags, 8) & O_CLOEXEC) === 0;
  } catch {
    // It has been closed since the listing.
    return false;
  }
}
