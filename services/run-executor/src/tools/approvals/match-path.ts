// Whether a file tool's call reaches a path that a pattern names, by its name or through links.
import { posix } from 'node:path';
import { isWithin } from '@brood/machines';
import { matchesPattern } from '@brood/shared';
import type { ProposedCall } from './proposed-call.ts';

/** A search over more files than this is asked about unseen. */
const MAX_SEARCHED_FILES = 20_000;

interface FileArguments {
  path?: string;
  glob?: string;
  pattern?: string;
  includeIgnored?: boolean;
}

const namesOf = (path: string): string[] => path.split('/').filter((name) => name !== '' && name !== '.');

/** Whether the path, or a folder above it, fits the parts. No backtracking, since patterns can come from a guest. */
function covers(parts: string[], names: string[]): boolean {
  let reached = [0];
  for (const part of parts) {
    const [first] = reached;
    if (first === undefined) break;
    reached =
      part === '**'
        ? Array.from({ length: names.length - first + 1 }, (_, more) => first + more)
        : reached.filter((at) => at < names.length && matchesPattern(part, names[at] as string)).map((at) => at + 1);
  }
  return reached.length > 0;
}

/** The names that follow the folder, if the path lies in it. */
const below = (folder: string[], names: string[]): string[] | undefined =>
  folder.every((name, at) => name === names[at]) ? names.slice(folder.length) : undefined;

/** Tests absolute paths. `tops` are the working folder, as it is named and as it really is. */
async function matcherFor(pattern: string, tops: string[], realPath: (path: string) => Promise<string>) {
  const parts = namesOf(posix.normalize(pattern));
  const isAbsolute = posix.isAbsolute(pattern);
  // What the pattern names may itself be a link, whose target is the same file.
  const wildAt = parts.findIndex((part) => part.includes('*'));
  const plain = wildAt < 0 ? parts : parts.slice(0, wildAt);
  const target = namesOf(await realPath(posix.join(isAbsolute ? '/' : (tops[0] as string), ...plain)));
  const topNames = tops.map(namesOf);
  return (names: string[]): boolean => {
    const inTarget = below(target, names);
    if (inTarget && covers(parts.slice(plain.length), inTarget)) return true;
    if (isAbsolute) return covers(parts, names);
    // The folders above the working folder do not count: `src` must not match all of /home/me/src/shop.
    const own = topNames.map((top) => below(top, names)).find((rest) => rest !== undefined);
    return covers(['**', ...parts], own ?? names);
  };
}

export async function matchPath(
  { turn, machine: turnMachine, tool, args }: ProposedCall,
  patterns: string[],
): Promise<{ pattern: string; path: string } | 'unknown' | undefined> {
  const { path = '.', glob, pattern, includeIgnored } = args as FileArguments;
  const { cwd } = turnMachine.source;
  try {
    const machine = turnMachine.get();
    const top = turnMachine.source.top();
    // A placed machine refuses to look outside its checkout.
    const realPath = async (one: string) =>
      turn.session.machineOf && !isWithin(top, one) ? one : machine.realPath(one);
    const tops = [top, await realPath(top)];
    const [named, real] = [posix.resolve(cwd, path), await machine.realPath(path)];
    const inside = ['.'];
    if (tool === 'grep' || tool === 'glob') {
      const scope = { path, glob: tool === 'glob' ? pattern : glob, includeIgnored };
      const hits = await machine.search({ ...scope, limit: MAX_SEARCHED_FILES, signal: turn.signal });
      if (hits.length >= MAX_SEARCHED_FILES) return 'unknown';
      for (const hit of hits) inside.push(posix.relative(named, posix.resolve(cwd, hit.path)));
    }
    const paths = [...new Set([named, real])].flatMap((start) => inside.map((rest) => namesOf(`${start}/${rest}`)));
    for (const one of patterns)
      if (paths.some(await matcherFor(one, tops, realPath))) return { pattern: one, path: real };
    return undefined;
  } catch {
    turn.signal.throwIfAborted();
    return 'unknown';
  }
}
