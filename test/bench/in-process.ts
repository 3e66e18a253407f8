import { mkdtemp, realpath, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runServices } from '@brood/service';
import { resolveConfig } from '@brood/shared';
import { SERVICES } from '../../packages/cli/src/services.ts';
import { startDurableRedis } from '../support/redis.ts';
import { serveModel, TOKEN } from './harness.ts';

/** `answer` gets each model call. Use with `await using`. */
export async function runInProcess(
  answer,
  { subagents = {}, entries = undefined, tools = {}, redisFlags = [], databaseUrl = undefined },
) {
  const model = await serveModel(answer);
  const folder = await realpath(await mkdtemp(join(tmpdir(), 'brood-bench-')));
  const redis = await startDurableRedis(...redisFlags);
  const settings = {
    models: model.settings,
    agents: { defaults: { model: 'local/scripted', subagents }, entries },
    tools,
  };
  const brood = await runServices({
    services: Object.fromEntries(Object.entries(SERVICES).map(([name, load]) => [name, load()])),
    config: resolveConfig(settings, { env: {}, baseDir: folder }),
    redisUrl: redis.url,
    dataDir: join(folder, 'data'),
    databaseUrl,
    port: 0,
    logLevel: 'error',
    env: { BROOD_TOKEN: TOKEN },
  });

  return {
    brood,
    folder,
    redisUrl: redis.url,
    async request(method, path, body = undefined, token = TOKEN) {
      const init = { method, headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(body) };
      const response = await fetch(`${brood.url}/v1${path}`, init);
      if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
      return response.json();
    },
    async [Symbol.asyncDispose]() {
      model.stop();
      await brood.stop();
      await redis.stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
}
