// Left alone, Node 24 sizes its heap by the machine, and a busy Brood takes half as much memory again
// (docs/performance.md). Setting these flags with `v8.setFlagsFromString` comes too late to save most of that.
const { argv, env, execArgv, execPath } = process;

/** None if this process has them already, or an operator has made a choice. */
export const heapFlags = `${execArgv} ${env.NODE_OPTIONS}`.includes('semi-space')
  ? []
  : ['--max-semi-space-size=32', '--initial-old-space-size=160', '--heap-growing-percent=50'];
/** glibc otherwise keeps a pool of freed memory for each of V8's threads. */
const MALLOC_ARENA_MAX = '1';

/**
 * V8 reads its flags only as it starts, so a server starts again in the same process. Other versions of Node may not
 * know them, and a parent's channel would be lost.
 */
export function restartServerWithHeapFlags() {
  // `mcp` and `chat` may start `up`, which then has their flags, and so keeps the descriptor that it is watched by.
  const isServer = ['up', 'service', 'mcp', 'chat'].includes(argv[2]);
  const canRestart = process.version.startsWith('v24.') && process.platform !== 'win32' && !process.channel;
  if (isServer && canRestart && heapFlags.length > 0)
    process.execve(execPath, [execPath, ...heapFlags, ...execArgv, ...argv.slice(1)], { MALLOC_ARENA_MAX, ...env });
  // It has been read by now, and is not meant for the programs that Brood starts.
  if (isServer && env.MALLOC_ARENA_MAX === MALLOC_ARENA_MAX) delete env.MALLOC_ARENA_MAX;
}
