import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { Redis } from 'ioredis';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { PrivateRedis } from './redis/private-redis.ts';

let dir: string;
let started = [];

beforeEach(async () => {
  dir = await mkdtemp(join(tmpdir(), 'brood-cli-'));
});

afterEach(async () => {
  for (const { child } of started) child.kill('SIGKILL');
  await Promise.all(started.map(({ ended }) => ended));
  started = [];
  await (await PrivateRedis.join(join(dir, 'data'))).leave(); // Stops one that outlived its Brood.
  await rm(dir, { recursive: true });
});

function brood(args, bin = 'brood.js') {
  const child = spawn(process.execPath, [fileURLToPath(new URL(`../bin/${bin}`, import.meta.url)), ...args], {
    cwd: dir,
    env: { PATH: process.env.PATH, BROOD_DATA_DIR: 'data', BROOD_PORT: '0', ANTHROPIC_API_KEY: 'never-used' },
  });
  let stdout = '';
  child.stdout.on('data', (chunk) => {
    stdout += chunk;
  });
  // 'close' waits for the streams, so it also waits for a process that was handed over to.
  const ended = Promise.all([once(child, 'close'), text(child.stderr)]).then(([[code], stderr]) => ({
    code,
    stdout,
    stderr,
  }));
  started.push({ child, ended });
  return { child, ended };
}

async function serving(args, bin?) {
  const { child, ended } = brood(args, bin);
  const firstWords = await Promise.race([once(child.stdout, 'data'), ended.then(({ stderr }) => stderr)]);
  expect(String(firstWords)).toContain('is up at');
  const url = /http:\S+/.exec(String(firstWords))[0];
  const stop = (signal) => child.kill(signal) && ended;
  return { url, stop, readiness: async () => (await fetch(`${url}/readyz`)).status };
}

const info = async () => JSON.parse((await brood(['info', '--json']).ended).stdout);

test('up serves, info describes it, and a service beside it keeps the private Redis when up stops', async () => {
  const up = await serving(['up']);
  const { dashboardUrl, token, producerRedisUrl } = await info();
  expect(dashboardUrl).toBe(up.url);
  expect((await fetch(`${up.url}/metrics`, { headers: { authorization: `Bearer ${token}` } })).status).toBe(200);

  const executor = await serving(['service', 'run-executor']);
  expect(await up.stop('SIGINT')).toMatchObject({ code: 0 });
  expect(await executor.readiness()).toBe(200);
  expect(await brood(['info']).ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no Brood is running'),
  });

  expect(await executor.stop('SIGTERM')).toMatchObject({ code: 0 });
  const producer = new Redis(producerRedisUrl, { retryStrategy: () => null }).on('error', () => {});
  await expect(producer.ping()).rejects.toThrow('Connection is closed');
});

test('up restarts its Redis when that is killed', async () => {
  const up = await serving(['up']);
  const producer = new Redis((await info()).producerRedisUrl, { maxRetriesPerRequest: null }).on('error', () => {});
  const pid = async () => Number(/process_id:(\d+)/.exec(await producer.info('server'))[1]);
  const killed = await pid();
  process.kill(killed, 'SIGKILL');

  await expect.poll(pid).not.toBe(killed);
  await expect.poll(up.readiness).toBe(200);
  producer.disconnect();
});

test.each([
  ['SIGTERM', 0],
  ['SIGKILL', null],
])('%s to the launcher for older Nodes ends Brood too', async (signal, code) => {
  const gateway = await serving(['service', 'gateway'], 'relaunch.js');
  expect(await gateway.stop(signal)).toMatchObject({ code });
  await expect(gateway.readiness()).rejects.toThrow('fetch failed');
});

test.each([
  [['up', '--config', 'absent.json5'], 'absent.json5: cannot read the configuration file: no such file'],
  [['up', '--port', 'http'], 'Use a number from 0 to 65535'],
  [['up', '--redis', 'localhost:6379'], 'the Redis URL must look like'],
  [['service', 'executor'], 'Allowed choices are gateway, spawn-admission'],
])('%j fails with one clear line', async (args, message) => {
  const { code, stderr } = await brood(args).ended;
  expect(code).toBe(1);
  expect(stderr.trim().split('\n')).toEqual([expect.stringContaining(message)]);
});
