// One chaos run, from the first process to the verdict. main.ts starts it, and clears up after it.
import { writeFile } from 'node:fs/promises';
import { getPriority } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { audit } from './audit.ts';
import { startRequester, startWebhook } from './clients.ts';
import { startCluster } from './cluster.ts';
import { FAULTS, NEED_NAMESPACE } from './faults.ts';
import { GuaranteeChecker } from './guarantee-checker.ts';
import { startProvider } from './provider.ts';
import { randomOf } from './random.ts';
import { planWork } from './workload.ts';

const MAX_FAULTS_AT_ONCE = 3;
const MAX_FAULT_GAP_MS = 1000;
/** Faults wait for the work when this much is unfinished, so that they are spread over all of it on any machine. */
const MAX_OPEN_TASKS = 4000;
/** With nothing moving for this long, the rest is stuck. It outlasts every timeout and backoff that a fault can cause. */
const STUCK_MS = 75_000;
const SHOWN = { violationsPerRule: 3, chars: 1500 };

const options = JSON.parse(process.argv[2]);
const { seed, noNamespace } = options;
const print = (text) => console.log(`${(performance.now() / 1000).toFixed(1).padStart(6)} s  ${text}`);
const kinds = options.kinds.filter((kind) => !(noNamespace && NEED_NAMESPACE.includes(kind)));
const checker = new GuaranteeChecker();
const { jobs, tasks } = planWork(seed, options.children);
const openJobs = new Map();
const injected = {};

function watch(supervised) {
  if (options.verbose && supervised.service) supervised.on('line', (line) => print(`${supervised.name}: ${line}`));
  supervised.on('crash', ({ wasUp, how }) => {
    // A database exits rather than acknowledge what it cannot write, and a service may refuse to start on a full disk.
    const excused = /no space left|AOF write error/i.test(how) && !(supervised.service && wasUp);
    if (excused) checker.count('exits on a full disk');
    checker.require(excused, 'crashed', supervised.name, how);
  });
  return supervised.whenUp();
}

/** Every kind comes once before any comes again. */
function* drawFaults(world) {
  for (let number = 0, deck = []; number < options.faults && kinds.length > 0; number++) {
    const random = randomOf(seed, 'fault', number);
    if (deck.length === 0) deck = random.shuffled(kinds);
    const kind = deck.pop();
    yield { kind, gapMs: random.between(0, MAX_FAULT_GAP_MS), ...FAULTS[kind](world, random) };
  }
}

/** Lets in an equal share of the jobs before each fault. Resolves when all are in and every fault has healed. */
async function torment(world) {
  const active = new Map();
  const waiting = [...jobs];
  const faults = [...drawFaults(world)];
  const begin = (job) =>
    openJobs.set(
      job,
      world.requester.see(job).then(() => openJobs.delete(job)),
    );
  const openTasks = () => openJobs.keys().reduce((sum, { size }) => sum + size, 0);

  for (const [number, fault] of faults.entries()) {
    const clashes = ({ holds }) => holds.some((held) => fault.holds.includes(held));
    while (active.size >= MAX_FAULTS_AT_ONCE || active.keys().some(clashes)) await Promise.race(active.values());
    while (openTasks() > MAX_OPEN_TASKS) await Promise.race(openJobs.values());
    const share = waiting.splice(0, Math.ceil(waiting.length / (faults.length - number)));
    for (const job of share) {
      begin(job);
      await sleep(fault.gapMs / share.length);
    }
    print(`fault ${number + 1}: ${fault.kind} (${fault.what}), with ${openTasks()} tasks in open jobs`);
    injected[fault.kind] = (injected[fault.kind] ?? 0) + 1;
    checker.dataDiskFilled ||=
      fault.kind === 'fill-data-disk' || (fault.kind === 'fill-database-disk' && !options.postgres);
    active.set(
      fault,
      Promise.resolve(fault.inject()).then(() => active.delete(fault)),
    );
  }
  waiting.forEach(begin);
  await Promise.all(active.values());
  print('the faults have healed');
}

/** Whether `work` ended before everything stood still. */
async function completes(work) {
  const ended = work.then(() => true);
  checker.progressAt = performance.now();
  while (performance.now() - checker.progressAt < STUCK_MS) if (await Promise.race([ended, sleep(1000)])) return true;
  return false;
}

function giveVerdict() {
  const list = (counts) =>
    Object.entries(counts)
      .sort()
      .map(([what, count]) => `${String(count).padStart(8)}  ${what}`);
  console.log(['Faults', ...list(injected), 'Seen', ...list(checker.counts)].join('\n'));
  for (const [rule, all] of Map.groupBy(checker.violations, (text) => text.split(':')[0])) {
    console.log(`VIOLATED ${all.length} times: ${rule}`);
    for (const text of all.slice(0, SHOWN.violationsPerRule)) console.log(`  ${text.slice(0, SHOWN.chars)}`);
  }
  const failed = checker.violations.size > 0;
  print(failed ? `FAILED, with --seed ${seed}` : 'passed: nothing lost, doubled or stuck');
  process.stdout.write('', () => process.exit(failed ? 1 : 0));
}

print(
  `--seed ${seed} --children ${options.children} --faults ${options.faults}: ${tasks.size} tasks in ${jobs.length} jobs`,
);
if (noNamespace) print(`skipping ${NEED_NAMESPACE.join(', ')}, as there is no mount namespace (${noNamespace})`);

process.once('SIGTERM', () => {
  checker.require(false, 'interrupted', `with ${openJobs.size} jobs open`);
  giveVerdict();
});

// Linux may share the processor out by session. This run has its own, which `nice` would otherwise not reach.
await writeFile('/proc/self/autogroup', String(getPriority())).catch(() => {});

const outsiders = { checker, random: randomOf(seed, 'outside') };
const [provider, webhook] = await Promise.all([startProvider({ seed, tasks, checker }), startWebhook(outsiders)]);
const cluster = await startCluster({ ...options, providerUrl: provider.url, webhookUrl: webhook.url });
const started = await completes(
  Promise.all([cluster.server, cluster.postgres ?? [], cluster.replicas].flat().map(watch)),
);
checker.require(started, 'stuck', 'starting');

if (started) {
  print(`${cluster.replicas.length} replicas are up`);
  const world = { ...cluster, provider, webhook, checker, tasks, requester: startRequester(cluster, outsiders) };
  const finished = await completes(torment(world).then(() => Promise.all(openJobs.values())));
  checker.require(
    finished,
    'stuck',
    'jobs',
    [...openJobs.keys()].map(({ task, via, to }) => `${task.name} ${via}>${to}`),
  );
  print(finished ? 'every result is in' : 'nothing moves');
  checker.require(await completes(audit(world).then((runs) => print(`${runs} runs audited`))), 'stuck', 'the audit');
}
giveVerdict();
