// node measure.mjs ENGINE SCENARIO: starts mock, server and worker, measures, prints one JSON line, stops them.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { request } from 'undici';
import { cpuMs, machineCpuMs, memoryMb, tree } from './proc.mjs';
import { stacks } from './stacks.mjs';

const [engine, scenario] = process.argv.slice(2);
const stack = stacks[engine];
const MOCK = 'http://127.0.0.1:23000';
const SECONDS = Number(process.env.BENCH_SECONDS ?? 10);
const round = (x) => Number(x.toFixed(2));
const started = [];
let data, log, mock, workers, servers;
let seq = 0;

function start(command, args, options) {
  const env = { ...process.env, NODE_ENV: 'production', DATA: data, ...stack.env };
  const child = spawn(command, args, { cwd: data, stdio: ['ignore', log, log], env, ...options });
  started.push(child);
  return child;
}
const alive = () =>
  started.filter((child) => child.pid && child.exitCode === null && !child.signalCode).map((child) => child.pid);
async function until(check, seconds = 30) {
  let cause;
  for (const end = Date.now() + seconds * 1000; Date.now() < end; await sleep(25)) {
    try {
      if (await check()) return;
    } catch (error) {
      cause = error;
    }
  }
  throw new Error(`not within ${seconds} s: ${cause?.message ?? check}`);
}
const listening = (port) =>
  until(async () => {
    const socket = connect(port, '127.0.0.1');
    await once(socket, 'connect');
    return socket.destroy();
  });
async function call(method, url, value, headers) {
  const { statusCode, body } = await request(url, {
    method,
    headers: { 'content-type': 'application/json', ...headers },
    body: JSON.stringify(value),
  });
  if (statusCode >= 300) throw new Error(`${url}: ${statusCode} ${await body.text()}`);
  return body.json();
}
const post = (url, value = {}) => call('POST', url, value);
const stats = () => post(`${MOCK}/stats`);
const startWorker = () => {
  workers = stack.launch?.({ start, data }) ?? [start('node', [`${import.meta.dirname}/workers/${stack.worker}.mjs`])];
};
const workerPids = () => tree(workers.map((worker) => worker.pid));

async function parent({ n, steps = 0, ms = 0, words }) {
  const id = `p${++seq}`;
  const job = { id, task: `[[fanout id=${id} n=${n} steps=${steps} ms=${ms}${words ? ` words=${words}` : ''}]]` };
  const answer = await (stack.ask?.({ call }, job) ?? post(stack.door ?? 'http://127.0.0.1:23001', job));
  if (answer !== `DONE<${id}>`) throw new Error(`wrong answer for ${id}: ${answer}`);
}
async function load({ inFlight = 1, seconds = 60, count = 200_000, ...shape }) {
  const end = Date.now() + seconds * 1000;
  let parents = 0;
  await Promise.all(
    Array.from({ length: inFlight }, async () => {
      while (parents < count && Date.now() < end) {
        parents++;
        await parent(shape);
      }
    }),
  );
  return parents;
}
async function measure(warmUp, run) {
  await load({ ...run, ...warmUp });
  await sleep(300);
  await post(`${MOCK}/reset`);
  const sample = () => ({
    wall: performance.now(),
    server: cpuMs(tree(servers)),
    worker: cpuMs(workerPids()),
    mock: cpuMs([mock.pid]),
    ours: cpuMs(tree([process.pid])),
    machine: machineCpuMs(),
  });
  const before = sample();
  const parents = await load(run);
  const used = Object.fromEntries(Object.entries(sample()).map(([key, value]) => [key, value - before[key]]));
  const [seen, children, pids] = [await stats(), parents * run.n, [...tree(servers), ...workerPids()]];
  const common = {
    seconds: round(used.wall / 1000),
    rssMb: memoryMb(pids, 'Rss'),
    pssMb: memoryMb(pids, 'Pss'),
    mockCores: round(used.mock / used.wall),
    foreignCores: round((used.machine - used.ours) / used.wall),
  };
  const cpu = round((used.server + used.worker) / children);
  const exact =
    seen.parentsDone === parents &&
    seen.calls.parent <= 3 * parents &&
    seen.calls.child === children * ((run.steps ?? 0) + 1);
  return { exact, cpuMsPerChild: cpu, serverCpuMsPerChild: round(used.server / children), ...common, ...seen };
}

const scenarios = {
  latency: () => measure({ count: 1000, seconds: 4 }, { n: 1, count: 200 }),
  tput0: () => measure({ inFlight: 16, seconds: 5 }, { inFlight: 64, n: 5, steps: 0, seconds: SECONDS }),
  tput2: () => measure({ inFlight: 16, seconds: 5 }, { inFlight: 64, n: 5, steps: 2, seconds: SECONDS }),
  // 2,000 children at once, each 5 s in the model: the ideal is 5 s.
  wide: () => measure({ inFlight: 16, seconds: 3, n: 5, ms: 0 }, { inFlight: 20, count: 20, n: 100, ms: 5000 }),
  // As agents really work: 200 children at once, each reply streamed as 200 events, transcripts growing to 130 KB.
  real: () => measure({ inFlight: 8, count: 8 }, { inFlight: 40, count: 80, n: 5, steps: 20, ms: 100, words: 200 }),
  shape: () => measure({ inFlight: 16, seconds: 4 }, { seconds: SECONDS, ...JSON.parse(process.env.SHAPE) }),
  async crash() {
    await load({ n: 5, steps: 2, count: 3 });
    await post(`${MOCK}/reset`);
    for (let i = 0; i < 4; i++) parent({ n: 5, steps: 2, ms: 1000 }).catch(() => {}); // the caller may die with the worker
    await until(async () => (await stats()).childrenStarted === 20);
    await sleep(1500); // the children are in their second model call
    const callsAtKill = (await stats()).calls;
    const killed = performance.now();
    const since = () => round((performance.now() - killed) / 1000);
    await Promise.all(workers.map((worker) => worker.kill('SIGKILL') && once(worker, 'exit')));
    startWorker();
    await listening(23001);
    const workerBootSeconds = since();
    const recoverySeconds = await until(async () => (await stats()).parentsDone === 4, 90).then(since, () => null);
    const { parentsDone, calls, childrenAnsweredAgain } = await stats();
    return { recoverySeconds, workerBootSeconds, parentsDone, callsAtKill, calls, childrenAnsweredAgain }; // no crash: 12 and 60 calls
  },
};

function finish(result) {
  for (const pid of tree(alive()))
    try {
      process.kill(pid, 'SIGKILL');
    } catch {}
  console.log(JSON.stringify({ engine, scenario, node: process.version, ...result }));
  if (result.error) console.error(readFileSync(`${data}/log`, 'utf8').slice(-3000));
  rmSync(data, { recursive: true, force: true, maxRetries: 5 });
  process.exit(result.error ? 1 : 0);
}

if (!stack || !scenarios[scenario]) {
  console.error(`engines: ${Object.keys(stacks).join(' ')}\nscenarios: ${Object.keys(scenarios).join(' ')}`);
  process.exit(2);
}
data = mkdtempSync(`${import.meta.dirname}/../data-`);
chmodSync(data, 0o755);
log = openSync(`${data}/log`, 'a');
setTimeout(() => finish({ error: 'over 150 s' }), 150_000);
for (const event of ['SIGINT', 'SIGTERM', 'uncaughtException'])
  process.on(event, (why) => finish({ error: String(why) }));

mock = start('node', [`${import.meta.dirname}/model.mjs`, '23000']);
await listening(23000);
if (stack.server) {
  await stack.server({ start, data });
  await listening(23010);
}
servers = alive().filter((pid) => pid !== mock.pid);
startWorker();
await listening(23001);
if (stack.register) await until(() => stack.register({ post }));
await until(() => parent({ n: 1 }).then(() => true), 15);
finish(await scenarios[scenario]());
