import { existsSync, openSync, readdirSync, readFileSync } from 'node:fs';

const DESCRIPTORS = '/proc/self/fdinfo';
/** Linux's flag for a descriptor that children do not inherit. Node lacks the name. */
const O_CLOEXEC = 0o2000000;

type Slot = 'pipe' | 'ignore' | number;

let covers: Slot[] | undefined;

/**
 * Extends a child's `stdio` to put /dev/null over each descriptor that whatever started us left open. Node and
 * bubblewrap both pass those on, and one may be a file, a folder or a socket that a command must not have.
 */
export function coveringInherited(stdio: Slot[]): Slot[] {
  covers ??= findCovers();
  return [...stdio, ...covers.slice(stdio.length)];
}

function findCovers(): Slot[] {
  const open = existsSync(DESCRIPTORS) ? readdirSync(DESCRIPTORS).map(Number) : [];
  const inherited = open.filter((fd) => fd > 2 && isInheritable(fd));
  if (inherited.length === 0) return [];
  const nothing = openSync('/dev/null', 'r');
  return Array.from({ length: Math.max(...inherited) + 1 }, (_, fd) => (inherited.includes(fd) ? nothing : 'ignore'));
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
