// Brood's real processes on a durable Redis, with a scripted model in this one.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { Pool } from 'undici';
import { ModelCall } from '../support/model.ts';
import { freePort, startDurableRedis } from '../support/redis.ts';

export const BIN = join(import.meta.dirname, '../../packages/cli/bin/brood.js');
export const TOKEN = 'bench-admin-token-0123456789abcdef';

/** No cap is what these benchmarks measure. */
const UNCAPPED = {
  maxModelCallsPerTurn: 5000,
  subagents: { maxConcurrent: 10_000, maxChildrenPerAgent: 10_000 },
};

/** A scripted model, and the settings that name it. `answer` gets each call. */
export async function serveModel(answer) {
  const server = createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
    const body = await json(request).catch(() => undefined);
    if (body) answer(new ModelCall(body, request.headers, response));
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 16_384 }), 'listening');
  const baseUrl = `http://127.0.0.1:${server.address().port}/v1`;
  const models = [{ id: 'scripted', contextWindow: 10_000_000, maxTokens: 4096 }];
  return {
    settings: { providers: { local: { api: 'openai-completions', baseUrl, models } } },
    stop: () => server.close().closeAllConnections(),
  };
}

/** `answer` gets each model call. Use with `await using`. */
export async function setUp(answer, { subagents = {}, ...settings } = {}) {
  const folder = await mkdtemp(join(tmpdir(), 'brood-bench-'));
  const model = await serveModel(answer);
  const server = await startDurableRedis();
  const redis = new Redis(server.url, { maxRetriesPerRequest: null });

  const config = {
    models: model.settings,
    agents: { defaults: { workspace: 'workspace', ...UNCAPPED, subagents: { ...UNCAPPED.subagents, ...subagents } } },
    budgets: { tree: { spawns: 100_000, tokens: 1e12 } },
    tools: { allow: ['sessions_spawn', 'sessions_yield', 'subagents', 'read'] },
    ...settings,
  };
  await mkdir(join(folder, 'workspace'));
  await writeFile(join(folder, 'workspace/note.txt'), 'A small note.');
  /** Changes the configuration for the processes that are launched from now on. */
  function configure(change) {
    change(config);
    return writeFile(join(folder, 'brood.json5'), JSON.stringify(config));
  }
  await configure(() => {});
  const env = {
    ...process.env,
    BROOD_CONFIG: join(folder, 'brood.json5'),
    BROOD_DATA_DIR: join(folder, 'data'),
    BROOD_TOKEN: TOKEN,
    BROOD_LOG_LEVEL: 'error',
    REDIS_URL: server.url,
  };

  const children = [];
  /** Starts `brood up`, or one service, and waits until it listens. */
  async function launch(service = undefined) {
    const url = `http://127.0.0.1:${await freePort()}`;
    const words = [BIN, ...(service ? ['service', service] : ['up']), '--port', new URL(url).port];
    const child = spawn(process.execPath, words, { env, stdio: ['ignore', 'ignore', 'inherit'] });
    children.push(child);
    while (!(await fetch(`${url}/healthz`).catch(() => undefined))) await sleep(5);
    const pool = new Pool(url);
    async function request(path, body = undefined) {
      const headers = { authorization: `Bearer ${TOKEN}` };
      const response = await pool.request({ path, headers, method: body ? 'POST' : 'GET', body: JSON.stringify(body) });
      if (response.statusCode >= 300) throw new Error(`${path}: ${await response.body.text()}`);
      return response.body.json();
    }
    async function finish({ runId }) {
      const run = await request(`/v1/runs/${runId}?wait=280`);
      if (run.status !== 'done') throw new Error(`a run is ${run.status}: ${run.error}`);
      return run;
    }
    return {
      child,
      pid: child.pid,
      url,
      request,
      finish,
      ask: async (message) => finish(await request('/v1/sessions', { message })),
    };
  }

  return {
    env,
    folder,
    redis,
    redisUrl: server.url,
    configure,
    launch,
    /** Every service but the executor, each in its own process. Resolves to the gateway. */
    async launchWithoutExecutors() {
      return (await Promise.all(['gateway', 'spawn-admission', 'completion-announcer'].map((name) => launch(name))))[0];
    },
    async [Symbol.asyncDispose]() {
      await Promise.all(children.map((child) => child.kill('SIGKILL') && once(child, 'exit')));
      redis.disconnect();
      model.stop();
      await server.stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
}
