// Whether a file tool's call reaches a path that a pattern names, by its name or through links.
import { posix } from 'node:path';
import picomatch from 'picomatch';
import type { ProposedCall } from './match-call.ts';

/** A search over more files than this is asked about unseen. */
const MAX_SEARCHED_FILES = 50_000;
/** Some file systems ignore case. */
const GLOB = { dot: true, nocase: true };

interface FileArguments {
  path?: string;
  glob?: string;
  pattern?: string;
  includeIgnored?: boolean;
}

const below = (folder: string, path: string): string | undefined =>
  `${path}/`.startsWith(folder.replace(/\/?$/, '/')) ? path.slice(folder.length) : undefined;

/** Tests absolute paths. A pattern covers what lies below it, and a relative one matches at any depth below `tops`. */
async function matcherFor(pattern: string, tops: string[], realPath: (path: string) => Promise<string>) {
  const clean = posix.normalize(pattern).replace(/(.)\/+$/, '$1');
  const test = (glob: string) => picomatch([glob, `${glob}/**`], GLOB);
  const byName = test(posix.isAbsolute(clean) ? clean : `**/${clean}`);
  // What the pattern names may itself be a link, whose target is the same file.
  const { base, glob } = picomatch.scan(clean, { unescape: true });
  const targets = base ? await Promise.all(tops.map((top) => realPath(posix.resolve(top, base)))) : [];
  const inTarget = test(glob || '**');
  return (path: string): boolean => {
    // The folders above the working folder are not the project's: `src` must not match all of /home/me/src/shop.
    const own = posix.isAbsolute(clean)
      ? undefined
      : tops.map((top) => below(top, path)).find((rest) => rest !== undefined);
    const rests = targets.flatMap((target) => below(target, path) ?? []);
    return (
      byName(posix.isAbsolute(clean) ? path : (own ?? path).replace(/^\//, '')) ||
      rests.some((rest) => !glob || inTarget(rest.replace(/^\//, '')))
    );
  };
}

export async function matchPath(
  { turn, machine: turnMachine, tool, args }: ProposedCall,
  patterns: string[],
): Promise<{ pattern: string; path: string } | 'unknown' | undefined> {
  const { path = '.', glob, pattern, includeIgnored } = args as FileArguments;
  const { cwd } = turnMachine.source;
  const { place, machineOf } = turn.session;
  try {
    const machine = turnMachine.get();
    const realPath = (one: string) => machine.realPath(one);
    const top = machineOf ? cwd : place?.worktreeOf ? place.root : turn.actor.agent.workspace;
    const tops = [...new Set([top, await realPath(top)])];
    const starts = [posix.resolve(cwd, path), await realPath(path)];
    const paths = [...starts];
    if (tool === 'grep' || tool === 'glob') {
      const scope = { path, glob: tool === 'glob' ? pattern : glob, includeIgnored };
      const hits = await machine.search({ ...scope, limit: MAX_SEARCHED_FILES, signal: turn.signal });
      if (hits.length >= MAX_SEARCHED_FILES) return 'unknown';
      const from = starts[0] as string;
      for (const hit of hits)
        for (const start of starts) paths.push(posix.join(start, posix.relative(from, posix.resolve(cwd, hit.path))));
    }
    for (const one of patterns)
      if (paths.some(await matcherFor(one, tops, realPath))) return { pattern: one, path: starts[1] as string };
    return undefined;
  } catch {
    turn.signal.throwIfAborted();
    return 'unknown';
  }
}
