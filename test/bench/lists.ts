// Do lists stay quick in a large store? Usage: npm run bench -- lists [RUNS]
//
// The tree is real: a root and 1,000 children, run on a scripted model. The other runs are newer, so that filters must
// reach past them, and are committed through the lifecycle without being run.
import { randomUUID } from 'node:crypto';
import { availableParallelism, loadavg } from 'node:os';
import { ADMIN, endRun, failed, openRun, openSession } from '@brood/shared';
import { CHROMIUM, launchChromium, NO_CHROMIUM } from '../browser/chromium.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { TOKEN } from './harness.ts';
import { runInProcess } from './in-process.ts';

const RUNS = Number(process.argv[2] ?? 100_000);
const CHILDREN = 1000;
const RUNS_PER_COMMIT = 200;
const REPEATS = 7;

function answer(call) {
  if (call.task === 'Hang') return;
  if (call.task !== 'Lead' || call.step > 0) return call.reply('An answer. '.repeat(20));
  call.reply(...Array.from({ length: CHILDREN }, (_, place) => spawn(`Part ${place}`)), yieldTurn());
}

await using stand = await runInProcess(answer, {
  subagents: { maxChildrenPerAgent: CHILDREN, maxConcurrent: 100 },
  entries: { main: {}, rare: {} },
  redisFlags: ['--appendonly', 'no'],
});
const { brood, request } = stand;

function addEndedRun(change, outcome) {
  const key = `agent:main:subagent:${randomUUID()}`;
  const session = openSession(change, { key, kind: 'hidden', agentId: 'main', principalId: ADMIN.id, sandboxed: true });
  const asked = { requester: { kind: 'outside' }, authority: { principal: ADMIN } };
  const draft = { origin: 'spawn', task: 'A task. '.repeat(25), progress: { startedAt: change.now }, ...asked };
  endRun(change, session, openRun(change, session, draft), outcome, { descendants: 'abandon' });
}

const root = await request('POST', '/sessions', { message: 'Lead', label: 'The tree' });
const { status } = await request('GET', `/runs/${root.runId}?wait=300`);
if (status !== 'done') throw new Error(`the tree is ${status}`);
await request('POST', '/spawns', { task: 'Hang' });
await request('POST', '/sessions', { message: 'Once', agentId: 'rare' });
for (let made = CHILDREN + 3; made < RUNS; ) {
  const change = brood.store.change();
  for (const end = Math.min(RUNS, made + RUNS_PER_COMMIT); made < end; made++)
    addEndedRun(change, made % 2000 === 0 ? failed('scripted', 'It failed.') : { status: 'done' });
  await brood.store.commit(change);
}

const rows = [];
async function time(what, work) {
  const times = [];
  let found: number;
  for (let repeat = 0; repeat < REPEATS; repeat++) {
    const startedAt = performance.now();
    found = await work();
    times.push(Math.round(performance.now() - startedAt));
  }
  times.sort((a, b) => a - b);
  rows.push({ what, found, 'median ms': times[REPEATS >> 1], 'slowest ms': times.at(-1) });
}

const places = { TREE: root.runId, KEY: root.sessionKey };
for (const path of [
  '/runs',
  '/runs?limit=1000',
  '/runs?status=done',
  '/runs?status=failed',
  '/runs?status=running',
  '/runs?agentId=rare',
  '/runs?sessionKey=KEY',
  '/runs?treeId=TREE&limit=1000',
  '/runs?total=true',
  '/runs?total=true&status=done',
  '/sessions',
  '/sessions?kind=listed',
  '/sessions?kind=listed&order=used',
  '/sessions?agentId=rare',
  '/fleet/activity?minutes=1',
]) {
  await time(`GET /v1${path}`, async () => {
    const { runs, sessions, buckets } = await request(
      'GET',
      path.replace(/TREE|KEY/, (name) => places[name]),
    );
    return (runs ?? sessions ?? buckets).length;
  });
}

if (CHROMIUM) {
  const browser = await launchChromium();
  const page = await browser.newPage();
  await page.goto(`${brood.url}/#token=${TOKEN}`);
  await page.getByRole('link', { name: 'The tree' }).click();
  await time('dashboard: load the page, until the tree is drawn', async () => {
    await page.reload({ waitUntil: 'commit' });
    const children = await page.waitForFunction(() => document.querySelector('[aria-level="2"]')?.ariaSetSize);
    return Number(await children.jsonValue());
  });
  await browser.close();
} else console.error(NO_CHROMIUM);

console.log(`${RUNS} runs; ${availableParallelism()} cores, load average ${loadavg()[0].toFixed(1)}`);
console.table(rows);
