// What Redis's append-only file is given while nothing gets done: by idle processes, and by a webhook that hangs.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { resolveConfig } from '@brood/shared';
import { Store } from '@brood/store';
import { Redis } from 'ioredis';
import pino from 'pino';
import { start as startAnnouncer } from '../../services/completion-announcer/src/index.ts';
import { startDurableRedis } from '../support/redis.ts';
import { msOf, report } from './measure.ts';

const RESULTS = 3000;
const taken = new Set();
const counts = { requests: 0, logLines: 0 };
let isUp = false;
const webhook = createServer(({ headers }, response) => {
  counts.requests++;
  if (isUp) response.end(() => taken.add(headers['webhook-id']));
});
await once(webhook.listen(0, '127.0.0.1'), 'listening');
const hook = { url: `http://127.0.0.1:${webhook.address().port}`, secret: `whsec_${btoa('s'.repeat(32))}` };
const config = resolveConfig({ webhooks: { hook } }, { env: {}, baseDir: tmpdir() });
const log = pino({}, { write: () => void counts.logLines++ });
const server = await startDurableRedis('--auto-aof-rewrite-percentage', '0');
const redis = new Redis(server.url);
const connect = () => Store.connect({ url: server.url, log, name: 'bench', config, dataDir: tmpdir() });

async function kbPerSecond(seconds) {
  const size = async () => Number(/aof_current_size:(\d+)/.exec(await redis.info('persistence'))[1]);
  await sleep(2000);
  const before = await size();
  await sleep(seconds * 1000);
  return ((await size()) - before) / seconds / 1000;
}

for (const idleProcesses of [10, 50, 100]) {
  const stores = await Promise.all(Array.from({ length: idleProcesses }, connect));
  for (const { fleet } of stores) fleet.ownServices.set('run-executor', new Set());
  await Promise.all(stores.map(({ fleet }) => fleet.tick()));
  report({ idleProcesses, kbPerSecond: await kbPerSecond(10) });
  await Promise.all(stores.map((store) => store.close()));
}

const store = await connect();
const announcer = await startAnnouncer({ store, log, config, metrics: { counter: () => ({ inc() {} }) } });
const outbound = { to: { webhook: 'hook' }, type: 'refused', body: {}, attempts: 0 };
await store.transact(async (change) => {
  for (let n = 0; n < RESULTS; n++) change.add({ type: 'send', outbound: { ...outbound, id: randomUUID() } });
});
report({ hangingResults: RESULTS, kbPerSecond: await kbPerSecond(45), ...counts });

const until = async (count) => {
  while (taken.size < count) await sleep(10);
};
isUp = true;
report({ firstTakenMs: await msOf(() => until(1)), restTakenMs: await msOf(() => until(RESULTS)) });

await announcer.stop();
await Promise.all([store.close(), redis.quit()]);
await server.stop();
webhook.close().closeAllConnections();
