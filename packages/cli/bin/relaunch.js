// Runs `brood` under the checkout's own Node, and stands in for it: same signals, same streams, same exit.
import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { heapFlags } from './heap.js';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];
const here = (path) => fileURLToPath(new URL(path, import.meta.url));

const brood = spawn(
  here('../../../node_modules/node/bin/node'),
  [...heapFlags, here('relaunched.js'), ...process.argv.slice(2)],
  {
    stdio: ['inherit', 'inherit', 'inherit', 'ipc'],
  },
);
for (const signal of SIGNALS) process.on(signal, () => brood.kill(signal));

brood.on('error', (error) => {
  console.error(`brood: needs Node 24, and the checkout's own did not start (${error.code}): run node infra/setup.js`);
  process.exit(1);
});
brood.on('exit', (code, signal) => {
  if (signal) process.removeAllListeners(signal).kill(process.pid, signal);
  process.exit(code ?? 1);
});
