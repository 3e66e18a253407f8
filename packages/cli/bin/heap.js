// Left alone, Node 24 sizes its heap by the machine, and a busy Brood takes 150 MB more for some 3% less CPU.
export const HEAP_FLAGS = ['--max-semi-space-size=32', '--heap-growing-percent=50'];

/**
 * V8 reads its flags only as it starts, so a server starts again in the same process. Other versions of Node may not
 * know them, an operator's own choice stands, and a parent's channel would be lost.
 */
export function restartServerWithHeapFlags() {
  const { argv, env, execArgv, execPath } = process;
  const isServer = argv[2] === 'up' || argv[2] === 'service';
  const isSized = `${execArgv} ${env.NODE_OPTIONS}`.includes('semi-space');
  const canRestart = process.version.startsWith('v24.') && process.platform !== 'win32' && !process.channel;
  if (isServer && !isSized && canRestart)
    process.execve(execPath, [execPath, ...HEAP_FLAGS, ...execArgv, ...argv.slice(1)], env);
}
