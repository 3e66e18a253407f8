// What does the sandbox add to a command? Usage: npm run bench -- sandbox [TURNS]
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { localMachine, runCommand } from '@brood/machines';

const TURNS = Number(process.argv[2] ?? 30);
const LATER_COMMANDS = 5;
const SANDBOXES = {
  off: false,
  'no network': { network: false },
  'allow list': { network: { allow: ['example.test'] } },
  'no network, 30,000 files': { network: false },
};

/** Each command looks through the folders for secret files, though not through those of dependencies. */
async function fillWithFiles(root) {
  for (let at = 0; at < 6000; at++) {
    const folder = join(root, at < 3000 ? 'src' : 'node_modules', `${at % 60}/${at}`);
    mkdirSync(folder, { recursive: true });
    for (let file = 0; file < 10; file++) writeFileSync(join(folder, `${file}.ts`), '');
  }
  for (const name of ['.env', '.env.local', 'src/0/.env']) writeFileSync(join(root, name), 'KEY=1');
  // A folder that has only just changed is listed every time.
  await sleep(2500);
}

async function timed(job) {
  const start = performance.now();
  await job();
  return performance.now() - start;
}

async function runTrue(machine) {
  const { output, outcome } = await runCommand(machine, { command: 'true', timeoutMs: 30_000 });
  if (outcome.exitCode !== 0) throw new Error(`The command failed: ${output}`);
}

const median = (times) => Number(times.toSorted((a, b) => a - b)[Math.floor(times.length / 2)].toFixed(1));

if (!(TURNS >= 1)) throw new Error('TURNS must be a number, 1 or more.');
const root = mkdtempSync(join(tmpdir(), 'brood-bench-'));
const rows = {};
try {
  for (const [name, sandbox] of Object.entries(SANDBOXES)) {
    if (name.endsWith('files')) await fillWithFiles(root);
    const [first, later, close] = [[], [], []];
    for (let turn = 0; turn < TURNS; turn++) {
      const machine = localMachine({ root, sandbox });
      first.push(await timed(() => runTrue(machine)));
      for (let count = 0; count < LATER_COMMANDS; count++) later.push(await timed(() => runTrue(machine)));
      close.push(await timed(() => machine.close()));
    }
    rows[name] = { 'first, ms': median(first), 'later, ms': median(later), 'close, ms': median(close) };
  }
} finally {
  rmSync(root, { recursive: true });
}
console.log(`Medians of ${TURNS} turns; ${availableParallelism()} cores, load ${loadavg()[0].toFixed(1)}`);
console.table(rows);
