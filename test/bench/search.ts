// Do lists, searches and usage reports stay quick in a long history? Usage: npm run bench -- search [sqlite|postgres] [RUNS]
//
// Each query is a whole request to a running Brood, for a page of 100. PostgreSQL has its default settings.
import { availableParallelism, loadavg } from 'node:os';
import { DAY_MS } from '@brood/shared';
import { startPostgres } from '../support/postgres.ts';
import { runInProcess } from './in-process.ts';
import { idOf, writeHistory } from './made-up-history.ts';
import { median, msOf, report } from './measure.ts';

const [engine = 'sqlite', runs = '100000'] = process.argv.slice(2);
const RUNS = Number(runs);
const REPEATS = 9;
/** They wait for a model that never answers. */
const LIVE_RUNS = 100;

await using cleanups = new AsyncDisposableStack();
const postgres = engine === 'postgres' ? await startPostgres() : undefined;
cleanups.defer(() => postgres?.stop());
await using stand = await runInProcess(() => {}, { databaseUrl: postgres?.url });
const { brood, request } = stand;

const now = Date.now();
const writeMs = await msOf(() => writeHistory(brood.store.history, RUNS, now));
report({ engine, runs: RUNS, writeSeconds: writeMs / 1000 });
for (let live = 0; live < LIVE_RUNS; live++) await request('POST', '/spawns', { task: `Live ${live}` });
const tokens = {};
for (const name of ['p1', 'p150']) tokens[name] = (await request('POST', '/tokens', { name })).token;

const daysAgo = (days) => new Date(now - days * DAY_MS).toISOString().slice(0, 10);
const { nextCursor: deep } = await request('GET', `/runs?q=every&until=${daysAgo(80)}`);
const QUERIES = [
  ['newest', '/runs'],
  ['a common status', '/runs?status=done'],
  ['a rare status', '/runs?status=failed'],
  ['a rare delivery status', '/runs?deliveryStatus=failed'],
  ['a rare agent', '/runs?agentId=rare'],
  ['a model', '/runs?model=local/large'],
  ['a principal', '/runs?principal=p150'],
  ['a tree', `/runs?treeId=${idOf(20)}`],
  ['a session', `/runs?sessionKey=agent:main:subagent:${idOf(20)}`],
  ['an idempotency key', '/runs?idempotencyKey=job-11'],
  ['unique metadata', '/runs?metadata.ticket=11'],
  ['common metadata', '/runs?metadata.region=r1'],
  ['one old day', `/runs?since=${daysAgo(61)}&until=${daysAgo(60)}`],
  ['a word in every run', '/runs?q=every'],
  ['the same, 80 days back', `/runs?q=every&cursor=${deep}`],
  ['a word in one old run', '/runs?q=needle'],
  ['a word in no run', '/runs?q=absent'],
  ['a word in the older half', '/runs?q=formerly'],
  ['a rare word', '/runs?q=w40000'],
  ['three common words', '/runs?q=w20+w30+w40'],
  ['a common and a rare word', '/runs?q=every+needle'],
  ['two common words that never meet', '/runs?q=odd+even'],
  ['Chinese', '/runs?q=季度报告'],
  ['five filters', `/runs?q=w9&status=done&model=local/large&metadata.region=r2&since=${daysAgo(30)}`],
  ['a large tenant, a rare status', '/runs?status=failed', 'p1'],
  ['a small tenant, newest', '/runs', 'p150'],
  ['a small tenant, a word in every run', '/runs?q=every', 'p150'],
  ['sessions', '/sessions'],
  ['listed sessions', '/sessions?kind=listed'],
  ['usage in all', '/usage'],
  ...['principal', 'agent', 'model', 'day', 'day,model'].map((by) => [`usage by ${by}`, `/usage?groupBy=${by}`]),
  ['usage by principal and model, 30 days', `/usage?groupBy=principal,model&since=${daysAgo(30)}`],
  ['usage by principal, 89 days', `/usage?groupBy=principal&since=${daysAgo(89)}`],
  ['a large tenant, usage by day and model', '/usage?groupBy=day,model', 'p1'],
];

const rows = [];
for (const [what, path, principal] of QUERIES) {
  const times = [];
  let found: number;
  for (let repeat = 0; repeat < REPEATS; repeat++) {
    const ask = async () => {
      const { runs, sessions, groups } = await request('GET', path, undefined, tokens[principal]);
      found = (runs ?? sessions ?? groups).length;
    };
    times.push(Math.round(await msOf(ask)));
  }
  rows.push({ what, found, 'first ms': times[0], 'median ms': median(times), 'slowest ms': Math.max(...times) });
}
const { total } = await request('GET', '/usage');
if (total.runs !== RUNS + LIVE_RUNS) throw new Error(`usage counts ${total.runs} runs`);
console.log(`${engine}, ${RUNS} runs; ${availableParallelism()} cores, load average ${loadavg()[0].toFixed(1)}`);
console.table(rows);
