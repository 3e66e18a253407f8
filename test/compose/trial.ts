// Does the compose deployment work as its documents say? Usage: node test/compose/trial.ts
//
// It needs Docker with Compose, rebuilds the image brood:local, and removes its containers and volumes when it ends.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { PARTS, PROVIDER_KEY, prepareDeployment } from './deployment.ts';

/** Catches a hang. The build is not held to it. */
const PATIENCE_MS = 120_000;

const { owner, sh, docker, follow, url, model, containersOf, remove } = await prepareDeployment();
const brood = (...args) => docker('compose', 'exec', '-T', 'gateway', 'brood', ...args);
let info: { token: string; producerRedisUrl: string };

async function check(claim, steps) {
  try {
    await steps();
    console.log(`ok      ${claim}`);
  } catch (error) {
    console.log(`FAILED  ${claim}\n`, error);
    process.exitCode = 1;
  }
}

async function until(look) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(200)) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`This never came true: ${look}`);
}

async function api(path, body) {
  const headers = { authorization: `Bearer ${info.token}`, 'content-type': 'application/json' };
  const response = await fetch(url + path, { method: body ? 'POST' : 'GET', headers, body: JSON.stringify(body) });
  assert.ok(response.ok, await response.clone().text());
  return response.json();
}

async function done({ runId }) {
  const run = await until(async () => {
    const run = await api(`/v1/runs/${runId}?wait=10`);
    return run.endedAt && run;
  });
  assert.equal(run.status, 'done', run.error);
  return run;
}

const exec = (command) => ['exec', { command }];
const childCalls = async (calls, args) =>
  done(await api('/v1/spawns', { task: `Call ${JSON.stringify(calls)}`, ...args }));
const survey = () => api('/v1/spawns', { task: 'Survey' });
const assertSurveyed = ({ result }) => assert.deepEqual(JSON.parse(result), PARTS);

async function fanOuts() {
  await check('a parent fans out through HTTP', async () => assertSurveyed(await done(await survey())));

  await check('a parent fans out for a stock BullMQ producer', async () => {
    const connection = new Redis(info.producerRedisUrl, { maxRetriesPerRequest: null });
    const [queue, worker] = [
      new Queue('brood-spawn', { connection }),
      new Worker('results', async () => {}, { connection }),
    ];
    try {
      await queue.add('spawn', { task: 'Survey', deliverTo: { queue: 'results' } });
      const [delivery] = await once(worker, 'completed', { signal: AbortSignal.timeout(PATIENCE_MS) });
      assertSurveyed(delivery.data);
    } finally {
      await Promise.all([queue.close(), worker.close()]);
      connection.disconnect();
    }
  });

  const executors = await containersOf('run-executor');
  await check('all three executors take turns', async () => {
    const callers = new Set((await model()).map(({ from }) => from));
    assert.equal(callers.size, 3);
    assert.deepEqual(callers, new Set(executors.map(({ address }) => address)));
  });

  await check('docker kill of an executor mid-run loses nothing, and repeats no finished step', async () => {
    const earlier = (await model('hold')).length;
    const reads = async (step) =>
      (await model()).slice(earlier).filter((call) => call.task.startsWith('Read') && call.step === step);
    const receipt = await survey();
    await until(async () => (await reads(1)).length === PARTS.length);
    const held = await reads(1);
    const victim = executors.find(({ address }) => address === held[0].from);
    await docker('kill', victim.id);
    await model('release');

    assertSurveyed(await done(receipt));
    assert.equal((await reads(0)).length, PARTS.length);
    assert.equal((await reads(1)).length, PARTS.length + held.filter(({ from }) => from === victim.address).length);
  });
}

async function worktrees() {
  let worktree: { path: string };
  await check('worktree children are set up, and their branches arrive in the mounted repository', async () => {
    await brood('project', 'add', '.', '--id', 'app', '--setup', 'echo ready > prepared');
    const names = ['ann', 'bob', 'cy'];
    const work = (name) => [exec(`cp prepared ${name}.txt && git add . && git commit -qm ${name}`)];
    const runs = await Promise.all(
      names.map((name) => childCalls(work(name), { projectId: 'app', worktree: true, worktreeName: name })),
    );
    worktree = runs[0].worktree;
    for (const name of names) assert.equal(sh(`git show brood/${name}:${name}.txt`), 'ready');
    assert.match(await brood('worktree', 'diff', runs[1].runId), /\+ready/);
    await brood('worktree', 'rm', runs[1].runId);
    assert.equal(sh('git show refs/brood/snapshots/bob:bob.txt; git status --short; git fsck'), 'ready');
  });

  await check("a worktree has the mounted repository's dependencies, and cannot change them", async () => {
    sh(`mkdir -p node_modules/dep; echo installed > node_modules/dep/index.js; chown -R --reference=. node_modules`);
    const { result } = await childCalls(
      [
        exec('echo patched >> node_modules/dep/index.js; stat -fc %T node_modules; cat node_modules/dep/*'),
        ['read', { path: 'node_modules/dep/index.js' }],
      ],
      { worktree: true },
    );
    const [printed, content] = JSON.parse(result);
    assert.match(printed, /^overlay\w*\ninstalled\npatched/);
    assert.match(content, /^installed/);
    assert.equal(sh('cat node_modules/dep/index.js; rm -r node_modules'), 'installed');
  });

  await check('a child builds and tests, but reaches no secret, no other worktree and no Redis', async () => {
    const [redis] = await containersOf('redis');
    const forbidden = ['/data/token', '/run/secrets/brood/url', '/brood.json5', `${worktree.path}/ann.txt`];
    const { result } = await childCalls([
      ['write', { path: 'source.js', content: 'console.log("passed", 6 * 7)' }],
      exec('npm run -s build && npm test -s'),
      exec(`node -e "net.connect(6379, '${redis.address}', process.exit).on('error', (e) => console.log(e.code))"`),
      exec('env; cat /proc/*/environ'),
      exec('ls /data/token /data/gateways'),
      ...forbidden.flatMap((path) => [exec(`cat ${path}`), ['read', { path }]]),
    ]);
    const [, built, connected, environment, ...refused] = JSON.parse(result);
    assert.equal(built, 'passed 42\n[exit code 0]');
    assert.match(connected, /^ENETUNREACH/);
    assert.match(environment, /PATH=/);
    for (const answer of refused) assert.match(JSON.stringify(answer), /No such file|denied|outside/i);
    assert.equal((await model())[0].authorization, `Bearer ${PROVIDER_KEY}`);
    for (const secret of [PROVIDER_KEY, info.token, 'redis://']) assert.ok(!result.includes(secret), secret);
  });

  await check("a turn's commands share /tmp, and reach an allowed host but not Redis", async () => {
    const get = (url) => `node -e "fetch('${url}').then((r) => console.log(r.status), () => {})"`;
    const { result } = await childCalls(
      [
        exec(`${get('http://model:8000')} > /tmp/part && mv /tmp/part /tmp/status; ${get('http://redis:6379')}`),
        exec('until cat /tmp/status 2>/dev/null; do sleep 0.1; done'),
        ['web_fetch', { url: 'http://model:8000' }],
      ],
      { agentId: 'online' },
    );
    const [refused, shared, fetched] = JSON.parse(result);
    assert.match(refused, /redis:6379 is not allowed/);
    assert.match(shared, /^200\n/);
    assert.match(fetched, /^HTTP 200/);
  });

  await check("the repository holds only its owner's files, and no path of a container", () => {
    assert.equal(sh(`find . ! -user ${owner}`), '');
    assert.equal(sh('grep -rlE "/data/|/workspace" .git || true'), '');
  });
}

async function backUpAndRestore() {
  const page = await readFile(new URL('../../docs/backup.md', import.meta.url), 'utf8');
  const [backup, restore] = page.match(/(?<=```sh\n)[^`]*docker compose[^`]*/g);
  const { runId, worktree } = await childCalls([['write', { path: 'kept.txt', content: 'kept' }]], {
    worktree: true,
    label: 'walrus',
  });
  const earlier = (await model('hold')).length;
  const receipt = await api('/v1/spawns', { task: 'Read parts/0.txt' });
  await until(async () =>
    (await model()).slice(earlier).some(({ task, step }) => task.startsWith('Read') && step === 1),
  );

  await follow(backup);
  await follow(restore);
  await model('release');

  assert.match((await done(receipt)).result, /Part 00/);
  assert.equal((await api('/v1/runs?q=walrus')).runs[0].runId, runId);
  assert.equal(
    await docker(
      'compose',
      'exec',
      '-T',
      'gateway',
      'sh',
      '/app/infra/as-owner.sh',
      'cat',
      `${worktree.path}/kept.txt`,
    ),
    'kept',
  );
}

try {
  await docker('compose', 'up', '--build', '--wait', '--scale', 'run-executor=3');
  info = JSON.parse(await brood('info', '--json'));

  await check('the dashboard is served', async () => {
    const script = /<script[^>]+src="([^"]+)"/.exec(await (await fetch(url)).text())[1];
    assert.match((await fetch(new URL(script, url))).headers.get('content-type'), /javascript/);
  });
  await check("placement runs as the repository's owner, and can make a sandbox", async () => {
    const inPlacement = (...args) => docker('compose', 'exec', '-T', 'placement', ...args);
    const status = await inPlacement('cat', '/proc/1/status');
    assert.match(status, new RegExp(`^Uid:\t${owner}\t`, 'm'));
    if (owner !== 0) assert.match(status, /^CapBnd:\t0+$/m);
    await inPlacement('sh', '/app/infra/as-owner.sh', ...'bwrap --unshare-all --bind / / --proc /proc true'.split(' '));
  });
  await check("doctor passes in an executor's container and in the gateway's, and both see the sandboxes", async () => {
    for (const service of ['run-executor', 'gateway']) {
      const findings = JSON.parse(await docker('compose', 'exec', '-T', service, 'brood', 'doctor', '--json'));
      const statusOf = (name) => findings.filter(({ check }) => check === name).map(({ status }) => status);
      for (const name of ['configuration', 'workspace', 'sandbox', 'git', 'redis', 'services', 'processes'])
        assert.deepEqual(statusOf(name), ['ok'], JSON.stringify(findings));
    }
  });
  await fanOuts();
  await worktrees();
  await check('a backup in mid-run is restored into new volumes, with the same token', backUpAndRestore);
} catch (error) {
  console.log(error);
  process.exitCode = 1;
} finally {
  if (process.exitCode) console.log(await docker('compose', 'logs', '--tail', '15'));
  await remove();
}
