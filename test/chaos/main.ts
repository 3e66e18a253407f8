// The chaos run: real processes under seeded faults, judged from outside. This file only contains it, in a process
// group, a folder and (where the system allows) a mount namespace of its own, and sees that all of them go.
import { spawn, spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, realpathSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { FAULTS } from './faults.ts';

const USAGE = `Usage: npm run chaos -- [options]
  --children N   how many runs to ask for, at least (1000)
  --faults N     how many faults to inject (one of each kind)
  --seed S       draws the work and the faults, though not their timing (random)
  --only A,B     only these kinds: ${Object.keys(FAULTS).join(', ')}
  --postgres     keep history in PostgreSQL, from initdb and postgres on the PATH (SQLite)
  --verbose      print the services' warnings`;

const UNSHARE = ['unshare', '--user', '--map-root-user', '--mount'];
/** Waits for its input to close, which also happens when this process is killed. */
const JANITOR = 'read -r _; kill -9 -"$1"; for _ in 1 2 3 4 5; do rm -rf "$2" && break; sleep 1; done';

function readOptions() {
  const text = { type: 'string' } as const;
  const flag = { type: 'boolean' } as const;
  const { values } = parseArgs({
    options: { children: text, faults: text, seed: text, only: text, postgres: flag, verbose: flag },
  });
  const kinds = values.only?.split(',') ?? Object.keys(FAULTS);
  for (const kind of kinds) if (!Object.hasOwn(FAULTS, kind)) throw new Error(`--only: there is no fault "${kind}"`);
  const whole = (name, fallback) => {
    if (!/^\d+$/.test(values[name] ?? '0')) throw new Error(`--${name}: must be a whole number`);
    return Number(values[name] ?? fallback);
  };
  return {
    children: whole('children', 1000),
    faults: whole('faults', kinds.length),
    seed: whole('seed', randomInt(1e9)),
    kinds,
    postgres: values.postgres,
    verbose: values.verbose,
  };
}

function whyNoNamespace() {
  const { status, stderr, error } = spawnSync(UNSHARE[0], [...UNSHARE.slice(1), 'mount', '-t', 'tmpfs', 'x', tmpdir()]);
  return status === 0 ? undefined : (error?.message ?? String(stderr).trim());
}

let options: ReturnType<typeof readOptions>;
try {
  options = readOptions();
} catch (error) {
  console.error(`${error.message}\n${USAGE}`);
  process.exit(2);
}

const noNamespace = whyNoNamespace();
const folder = realpathSync(mkdtempSync(join(tmpdir(), 'brood-chaos-')));
const [program, ...args] = [
  ...(noNamespace ? [] : UNSHARE),
  process.execPath,
  join(import.meta.dirname, 'run.ts'),
  JSON.stringify({ ...options, folder, noNamespace }),
];
const run = spawn(program, args, { detached: true, stdio: ['ignore', 'inherit', 'inherit'] });
const janitor = spawn('sh', ['-c', JANITOR, 'janitor', String(run.pid), folder], {
  detached: true,
  stdio: ['pipe', 'ignore', 'ignore'],
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => run.kill('SIGTERM'));

const [exitCode] = await once(run, 'exit');
janitor.stdin.end();
await once(janitor, 'exit');
process.exitCode = exitCode ?? 1;
