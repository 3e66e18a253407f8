// Installs Brood outside the checkout and uses it there, on this Node and on Node 20.
// It installs from `npm pack`, or with --git from the checkout's last commit.
import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cp, mkdir, mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { parseArgs, promisify } from 'node:util';
import { LLMock } from '@copilotkit/aimock';
import { manifest, ROOT } from '../../infra/package/dependencies.js';
import { freePort } from '../support/redis.ts';
import { openTerminal } from '../support/terminal.ts';

const TOKEN = 'package-check-token-0123456789abcdef';
/** Catches a hang. */
const COMMAND_TIMEOUT_MS = 600_000;
/** A provider for each SDK, with where the mock serves it. xAI's wants a field that the mock leaves out. */
const PROVIDERS = {
  anthropic: { path: '/v1' },
  openai: { path: '/v1' },
  google: { path: '/v1beta' },
  local: { path: '/v1', api: 'openai-completions' },
  openrouter: { path: '/v1' },
  deepseek: { path: '/v1' },
  mistral: { path: '/v1' },
  groq: { path: '/v1' },
  'amazon-bedrock': { path: '', region: 'us-east-1' },
  'google-vertex': { path: '/v1/projects/mock/locations/global' },
  azure: { path: '/v1' },
  ollama: { path: '' },
};

const { git } = parseArgs({ options: { git: { type: 'boolean' } } }).values;
const folder = await mkdtemp(join(tmpdir(), 'brood-package-'));
const [app, tools] = [join(folder, 'app'), join(folder, 'tools')];
const installed = join(app, 'node_modules/brood');
const bin = join(app, 'node_modules/.bin/brood');
// What `npm run` says of the checkout, and a developer's own Brood, must not reach the install.
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(npm_config_(local_prefix|allow_scripts)|BROOD_|REDIS_|OTEL_)/.test(name),
  ),
);

async function run(command: string, args: string[], cwd = app): Promise<string> {
  return (await promisify(execFile)(command, args, { cwd, env, timeout: COMMAND_TIMEOUT_MS })).stdout;
}

async function install(cwd: string, ...args: string[]) {
  await mkdir(cwd);
  await writeFile(join(cwd, 'package.json'), '{ "private": true, "type": "module" }');
  await run('npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', ...args], cwd);
}

async function installBrood() {
  if (git) return install(app, `git+file://${ROOT}`);
  const tarball = join(folder, `${manifest.name}-${manifest.version}.tgz`);
  await run('npm', ['pack', '--pack-destination', folder], ROOT);
  await run(join(ROOT, 'node_modules/.bin/publint'), ['run', tarball, '--strict'], ROOT);
  await install(app, '--ignore-scripts', tarball);
}

/** The `node` package would fetch this one from an install script. */
async function installNode20(): Promise<string> {
  const name = `node-${process.platform === 'darwin' && process.arch === 'arm64' ? 'bin-' : ''}${process.platform}-${process.arch}`;
  await install(tools, `${name}@20`);
  return join(tools, 'node_modules', name, 'bin/node');
}

async function checkFiles() {
  const files = (await readdir(installed, { recursive: true })).filter((file) => !file.startsWith('node_modules'));
  for (const file of ['docs/observability.md', 'infra/placement/machines.sh']) assert.ok(files.includes(file), file);
  assert.deepEqual(
    files.filter((file) => /(?<!\.d)\.ts$|\btest(ing)?\b/.test(file)),
    [],
  );
}

async function checkClient() {
  for (const file of ['consumer.ts', 'log-imports.js']) await cp(join(import.meta.dirname, file), join(app, file));
  const types = ['--types', 'node', '--typeRoots', join(ROOT, 'node_modules/@types')];
  await run(join(ROOT, 'node_modules/.bin/tsc'), ['--strict', '--module', 'nodenext', ...types, 'consumer.ts']);
  const loaded = await run(process.execPath, ['log-imports.js']);
  const packages = new Set(loaded.matchAll(/.*node_modules\/([^/]+)/g).map(([, name]) => name));
  assert.deepEqual([...packages].sort(), ['brood', 'eventsource-parser', 'p-map']);
}

/** Its terminal library is built into the package, and does not itself promise Node 20. */
async function checkChat(node: string, url: string, home: string) {
  const chat = await openTerminal([node, bin, 'chat'], {
    cwd: app,
    env: { HOME: home, BROOD_URL: url, BROOD_TOKEN: TOKEN },
  });
  try {
    await chat.shows('/help');
    await chat.enter('Greet 世界');
    await chat.shows(/> Greet 世界\s+Hello/);
    await chat.press('C-d');
    await chat.shows('[exit 0]');
  } finally {
    await chat.close();
  }
}

async function checkUp(node: string, modelUrl: string) {
  const home = await mkdtemp(join(folder, 'up-'));
  const models = [{ id: 'mock', contextWindow: 200_000, maxTokens: 4096 }];
  const providers = Object.fromEntries(
    Object.entries(PROVIDERS).map(([id, { path, ...settings }]) => [
      id,
      { ...settings, baseUrl: modelUrl + path, apiKey: 'none', models },
    ]),
  );
  const refs = Object.keys(PROVIDERS).map((id) => `${id}/mock`);
  const config = join(home, 'brood.json5');
  await writeFile(
    config,
    JSON.stringify({ models: { providers }, agents: { defaults: { model: refs[0], workspace: app } } }),
  );
  const port = String(await freePort());
  const up = spawn(node, [bin, 'up', '--config', config, '--data', join(home, 'data'), '--port', port], {
    cwd: app,
    env: { ...env, BROOD_TOKEN: TOKEN, OTEL_EXPORTER_OTLP_ENDPOINT: modelUrl, BROOD_LOG_LEVEL: 'error' },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const exited = once(up, 'exit');
  try {
    assert.match(String(await Promise.race([once(createInterface(up.stdout), 'line'), exited])), /Brood is up/);
    const url = `http://127.0.0.1:${port}/`;
    const get = async (path: string) => {
      const response = await fetch(new URL(path, url), { headers: { authorization: `Bearer ${TOKEN}` } });
      assert.equal(response.status, 200, path);
      return response.text();
    };
    const [, script] = /<script[^>]* src="([^"]+)"/.exec(await get('/')) ?? assert.fail('the page has no script');
    await Promise.all([get(script), get('/openapi.json')]);
    const answers = await run(node, ['consumer.js', url, TOKEN, ...refs]);
    assert.equal(answers, refs.map((ref) => `${ref}: Hello\n`).join(''));
    assert.match(await get('/metrics'), new RegExp(`^brood_runs_ended_total\\{status="done"\\} ${refs.length}$`, 'm'));
    await checkChat(node, url, home);
  } finally {
    up.kill();
    await exited;
  }
}

const mock = new LLMock({ port: 0, host: '127.0.0.1' }).onMessage('Greet', { content: 'Hello' });
try {
  const [node20, modelUrl] = await Promise.all([installNode20(), mock.start(), installBrood()]);
  await checkFiles();
  await checkClient();
  for (const node of [node20, process.execPath]) {
    assert.equal(JSON.parse(await run(node, [bin, 'demo', '--json'])).status, 'done');
    await checkUp(node, modelUrl);
    console.log(
      `Node ${(await run(node, ['--version'])).trim()}: the demo, dashboard, client, chat and providers work`,
    );
  }
} finally {
  await mock.stop();
  await rm(folder, { recursive: true, force: true });
}
