// Left alone, Node 24 sizes its heap by the machine, and a busy Brood takes half as much memory again
// (docs/performance.md). Setting these flags with `v8.setFlagsFromString` comes too late to save most of that.
const { argv, env, execArgv, execPath } = process;

/** None if this process has them already, or an operator has made a choice. */
export const heapFlags = `${execArgv} ${env.NODE_OPTIONS}`.includes('semi-space')
  ? []
  : ['--max-semi-space-size=32', '--initial-old-space-size=160', '--heap-growing-percent=50'];
/** glibc otherwise keeps a pool of freed memory for each of V8's threads. */
const MALLOC_ARENA_MAX = '1';
/** Other versions of Node may not know the flags. */
const isTuned = process.version.startsWith('v24.') && heapFlags.length > 0;

/** What to start a server with on this Node, so that it need not restart itself. */
export const serverOptions = isTuned ? { flags: heapFlags, env: { MALLOC_ARENA_MAX, ...env } } : { flags: [], env };

/** V8 reads its flags only as it starts, so a server starts again in the same process, unless that loses a parent's channel. */
export function restartServerWithHeapFlags() {
  if (!['up', 'service'].includes(argv[2])) return;
  if (isTuned && process.platform !== 'win32' && !process.channel)
    process.execve(execPath, [execPath, ...heapFlags, ...execArgv, ...argv.slice(1)], serverOptions.env);
  // It has been read by now, and is not meant for the programs that Brood starts.
  if (env.MALLOC_ARENA_MAX === MALLOC_ARENA_MAX) delete env.MALLOC_ARENA_MAX;
}
