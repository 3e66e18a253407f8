// A whole Brood for one test: real services, a real Redis, real files, and the scripted model.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, mkdtemp, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { runServices } from '@brood/service';
import { resolveConfig } from '@brood/shared';
import { Queue, QueueEvents, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { afterAll, expect, onTestFinished } from 'vitest';
import { SERVICES } from '../../packages/cli/src/services.ts';
import { apiAt } from './api.ts';
import { startModel } from './model.ts';
import { NO_PROVIDER_VARIABLES } from './no-providers.ts';
import { freePort, startRedis } from './redis.ts';

export const BROOD_BIN = join(import.meta.dirname, '../../packages/cli/bin/brood.js');
export const ADMIN_TOKEN = 'test-admin-token-0123456789abcdef';

export const allBut = (...names) => Object.keys(SERVICES).filter((name) => !names.includes(name));

const isPlain = (value) => value?.constructor === Object;

function merged(base, over) {
  if (!isPlain(base) || !isPlain(over)) return over;
  return {
    ...base,
    ...Object.fromEntries(Object.entries(over).map(([key, value]) => [key, merged(base[key], value)])),
  };
}

/** The tests of a file share one Redis, emptied for each, so they must not run concurrently. */
let sharedRedis: ReturnType<typeof startRedis> | undefined;
afterAll(async () => (await sharedRedis)?.stop());

/**
 * Everything but Brood itself, which `inProcess` or `launch` then starts. All of it goes when the test ends.
 * `config` is laid over a working configuration, with the models `local/scripted` and `local/other`; it may be a
 * function of the world. `files` are written to the workspace.
 */
export async function prepareWorld({ config = {}, files = {}, redisUrl = undefined, databaseUrl = undefined } = {}) {
  const cleanups = [];
  onTestFinished(async () => {
    for (const cleanup of cleanups.reverse()) await cleanup();
  });
  const folder = await realpath(await mkdtemp(join(tmpdir(), 'brood-world-')));
  cleanups.push(() => rm(folder, { recursive: true, force: true, maxRetries: 5 }));
  const [workspace, dataDir] = [join(folder, 'workspace'), join(folder, 'data')];
  await mkdir(workspace);
  for (const [name, content] of Object.entries(files)) {
    await mkdir(dirname(join(workspace, name)), { recursive: true });
    await writeFile(join(workspace, name), content);
  }

  if (!redisUrl) sharedRedis ??= startRedis();
  const url = redisUrl ?? (await sharedRedis).url;
  const redis = new Redis(url, { maxRetriesPerRequest: null }).on('error', () => {});
  cleanups.push(() => redis.disconnect());
  await redis.flushall();
  const model = await startModel();
  cleanups.push(model.stop);

  const models = ['scripted', 'other'].map((id) => ({ id, contextWindow: 200_000, maxTokens: 4096 }));
  const base = {
    models: {
      providers: { local: { api: 'openai-completions', baseUrl: model.url, models } },
      retry: { minDelayMs: 1, maxDelayMs: 10 },
    },
    agents: { defaults: { model: 'local/scripted', workspace } },
    executor: { drainSeconds: 0 },
  };
  const places = { folder, workspace, dataDir, redisUrl: url, redis, model };
  const settings = merged(base, typeof config === 'function' ? await config(places) : config);

  /** Runs services in this process, all of them by default. `overrides` are laid over the configuration. */
  async function inProcess(names = Object.keys(SERVICES), overrides = {}) {
    const running = await runServices({
      services: Object.fromEntries(names.map((name) => [name, SERVICES[name]()])),
      config: resolveConfig(merged(settings, overrides), { env: {}, baseDir: folder }),
      redisUrl: url,
      databaseUrl,
      dataDir,
      port: 0,
      env: { BROOD_TOKEN: ADMIN_TOKEN },
    });
    cleanups.push(running.stop);
    return { ...running, api: apiAt(running.url, ADMIN_TOKEN) };
  }

  /** Starts `brood up`, or with a name `brood service NAME`, as a process, and waits until it listens. */
  async function launch(name = undefined, { port = undefined, env = {}, dataDir = places.dataDir } = {}) {
    const chosenPort = port ?? (await freePort());
    const file = join(folder, `brood-${chosenPort}.json5`);
    await writeFile(file, JSON.stringify(settings));
    const flags = ['--config', file, '--data', dataDir, '--port', String(chosenPort)];
    const child = spawn(process.execPath, [BROOD_BIN, ...(name ? ['service', name] : ['up']), ...flags], {
      env: { ...process.env, ...NO_PROVIDER_VARIABLES, REDIS_URL: url, BROOD_TOKEN: ADMIN_TOKEN, ...env },
      stdio: ['ignore', 'ignore', 'inherit'],
    });
    const exited = once(child, 'exit');
    /** Resolves when it has exited. */
    const kill = async (signal = 'SIGKILL') => {
      child.kill(signal);
      await exited;
    };
    cleanups.push(kill);
    const api = apiAt(`http://127.0.0.1:${chosenPort}`, ADMIN_TOKEN);
    await expect.poll(async () => (await fetch(`${api.url}/healthz`)).ok).toBe(true);
    return { child, port: chosenPort, api, kill };
  }

  const connection = redis;
  const closing = (resource) => {
    cleanups.push(() => resource.close(true));
    return resource.on('error', () => {});
  };

  /** A producer with stock BullMQ. `add` resolves to the job's return value. */
  async function producer() {
    const queue = closing(new Queue('brood-spawn', { connection }));
    const events = closing(new QueueEvents('brood-spawn', { connection }));
    await events.waitUntilReady();
    return {
      queue,
      add: async (name, data, options) => (await queue.add(name, data, options)).waitUntilFinished(events),
    };
  }

  /** What arrives on a result queue. `until` resolves to the first delivery that has these fields. */
  function consumer(name) {
    const received = [];
    closing(new Worker(name, async ({ data }) => void received.push(data), { connection }));
    const matcher = (fields) => expect.objectContaining(fields);
    const until = async (fields = {}) => {
      await expect.poll(() => received).toContainEqual(matcher(fields));
      return received.find((delivery) => matcher(fields).asymmetricMatch(delivery));
    };
    return { received, until };
  }

  return { ...places, settings, inProcess, launch, producer, consumer };
}

/** A world with every service running in this process. */
export async function startWorld(options = {}) {
  const world = await prepareWorld(options);
  const brood = await world.inProcess();
  /** The interface as a new principal sees it; by default, a guest. */
  const as = async (name, fields = {}) =>
    apiAt(brood.url, (await brood.api.ok('POST', '/v1/tokens', { name, ...fields })).token);
  return { ...world, brood, api: brood.api, as };
}
