// Brood beside other engines, on one workload in one run: `npm run bench -- compare [SCENARIO or SHAPE…]`. Linux only.
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { median, report } from './measure.ts';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);
const ENGINES = (process.env.BENCH_ENGINES ?? 'brood,restate,bullmq,none').split(',');
const PEERS = {
  '@ai-sdk/openai-compatible': '3.0.103',
  '@restatedev/restate-sdk': '1.17.2',
  '@restatedev/restate-server': '1.8.1',
  bullmq: '6.9.0',
  ioredis: '6.2.0',
  undici: '8.14.1',
};

const UNDER_LOAD = {
  childrenPerSecond: (one) => one.childrenPerSecond,
  cpuMsPerChild: (one) => one.cpuMsPerChild,
  pssMb: (one) => one.pssMb,
};
/** What each scenario is judged by. */
const SCENARIOS = {
  real: UNDER_LOAD,
  // `real`, with a client of Brood's reading every tree's event stream.
  watched: UNDER_LOAD,
  tput0: UNDER_LOAD,
  tput2: UNDER_LOAD,
  latency: { roundTripMs: (one) => one.totalMs.p50 },
  woken: { wakeMs: (one) => one.wakeMs.p50 },
  wide: { seconds: (one) => one.seconds, pssMb: (one) => one.pssMb },
  crash: { recoverySeconds: (one) => one.recoverySeconds },
};
/** Other fan-outs, judged under load unless they are above: parents in flight, the children of each, and the tool calls of each child. */
const SHAPES = {
  single: { inFlight: 128, n: 1, steps: 0 },
  twenty: { inFlight: 8, n: 20, steps: 1 },
  hundreds: { inFlight: 2, n: 200, steps: 0 },
  long: { inFlight: 32, n: 2, steps: 10 },
  wordy: { inFlight: 20, n: 5, steps: 3, ms: 200, words: 1000 },
  // The peers' loop stops a child at 50 tool calls.
  deep: { inFlight: 10, n: 2, steps: 45, ms: 20, words: 50 },
  // In `latency` the child often ends before its parent has yielded. Here the parent always has to be woken.
  woken: { n: 1, ms: 10 },
};
/** One never recovers, and the other takes a minute. */
const SKIPPED = ['none crash', 'bullmq crash'];

// The peers live outside the project, and its code for them is copied beside them.
const home = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'brood-bench');
cpSync(join(import.meta.dirname, 'compare'), join(home, 'compare'), { recursive: true });
if (!Object.keys(PEERS).every((name) => existsSync(join(home, 'node_modules', name)))) {
  const manifest = { private: true, scarfSettings: { enabled: false }, dependencies: PEERS };
  writeFileSync(join(home, 'package.json'), JSON.stringify(manifest));
  execFileSync('npm', ['install', '--ignore-scripts', '--prefix', home], { stdio: ['ignore', 2, 2] });
}

function measure(engine, scenario) {
  const env = {
    ...process.env,
    BROOD_REPO: join(import.meta.dirname, '../..'),
    SHAPE: JSON.stringify(SHAPES[scenario]),
    WATCHED: scenario === 'watched' ? '1' : '',
  };
  const name = scenario in SHAPES ? 'shape' : scenario.replace('watched', 'real');
  const figures = JSON.parse(
    execFileSync(process.execPath, [join(home, 'compare/measure.mjs'), engine, name], { env }),
  );
  if (figures.exact === false) throw new Error(`${engine} made more or fewer model calls than ${scenario} needs`);
  return figures;
}

const asked = process.argv.slice(2);
for (const scenario of asked.length > 0 ? asked : Object.keys(SCENARIOS)) {
  const engines = ENGINES.filter((engine) => !SKIPPED.includes(`${engine} ${scenario}`));
  // The engines take turns, so that a machine whose speed drifts treats them alike.
  const rounds = Array.from({ length: ROUNDS }, () => engines.map((engine) => measure(engine, scenario)));
  for (const [figure, read] of Object.entries(SCENARIOS[scenario] ?? UNDER_LOAD)) {
    const medians = Object.fromEntries(
      engines.map((engine, place) => [engine, median(rounds.map((round) => read(round[place])))]),
    );
    report({ scenario, figure, ...medians, broodToRestate: medians.brood / medians.restate });
  }
}
