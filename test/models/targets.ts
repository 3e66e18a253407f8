// The models to try: on servers that are named or started here, and of providers whose key is set.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defaultModelOf, resolveProviders } from '@brood/shared';
import { freePort } from '../support/redis.ts';

export interface Target {
  /** `provider/id`. */
  model: string;
  /** What a user would put under `models.providers` for it. */
  providers: Record<string, object>;
  /** The only tools that it is offered. */
  tools?: string[];
}

const LOAD_POLL_MS = 250;
const SERVER_LOG_CHARS = 1500;

/** A model of an OpenAI-compatible server: the one named, or else the only one. */
export async function servedBy(name: string, address: string, id?: string, maxTokens?: number): Promise<Target> {
  if (!/^https?:\/\//.test(address)) throw new Error(`--${name}: must be a URL, like http://127.0.0.1:8080`);
  const baseUrl = `${address.replace(/(\/v1)?\/?$/, '')}/v1`;
  const response = await fetch(`${baseUrl}/models`).catch((error) => {
    throw new Error(`--${name}: nothing answers at ${address} (${error.cause?.message ?? error.message})`);
  });
  if (!response.ok) throw new Error(`--${name}: ${baseUrl}/models answers ${response.status}`);
  const ids: string[] = ((await response.json()).data ?? []).map((model) => model.id);
  const chosen = id ? ids.find((one) => one === id || one === `${id}:latest`) : ids.length === 1 && ids[0];
  if (!chosen) throw new Error(`--${name}-model: must name one of the server's models (${ids.join(', ') || 'none'})`);
  const provider = { api: 'openai-completions', baseUrl, models: [{ id: chosen, maxTokens }] };
  return { model: `${name}/${chosen}`, providers: { [name]: provider } };
}

/** Serves a model file on loopback until this process exits, and resolves to the server's address. */
export async function startLlamaServer(file: string): Promise<string> {
  if (!existsSync(file)) throw new Error(`--gguf: there is no file ${file}`);
  const port = await freePort();
  const flags = ['--model', file, '--host', '127.0.0.1', '--port', String(port), '--jinja', '--offline'];
  const server = spawn('llama-server', flags, { stdio: ['ignore', 'ignore', 'pipe'] });
  await once(server, 'spawn').catch(() => {
    throw new Error("--gguf: needs llama.cpp's llama-server on the PATH");
  });
  process.once('exit', () => server.kill('SIGKILL'));
  let log = '';
  server.stderr.on('data', (chunk) => {
    log = `${log}${chunk}`.slice(-SERVER_LOG_CHARS);
  });
  const address = `http://127.0.0.1:${port}`;
  while (!(await fetch(`${address}/health`).catch(() => undefined))?.ok) {
    if (server.stderr.closed) throw new Error(`--gguf: llama-server stopped:\n${log}`);
    await sleep(LOAD_POLL_MS);
  }
  return address;
}

/** The default model of each provider that the environment has a key for. */
export const hosted = (): Target[] =>
  [...resolveProviders({}, process.env)].flatMap((provider) => {
    const model = defaultModelOf(new Map([provider]));
    return model ? [{ model, providers: {} }] : [];
  });
