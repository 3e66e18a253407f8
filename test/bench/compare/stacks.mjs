// How each engine is brought up. Ports: mock 23000, worker 23001, server 23010 and up.
import { cpSync, writeFileSync } from 'node:fs';
import { request } from 'undici';

const kit = import.meta.dirname;

const redis = ({ start, data }) =>
  start('redis-server', [
    '--bind',
    '127.0.0.1',
    '--port',
    '23010',
    '--dir',
    data,
    '--save',
    '',
    '--appendonly',
    'yes',
    '--appendfsync',
    'always',
  ]);

// Brood through its public interfaces only. BROOD_REPO is an installed checkout; BROOD_EXECUTORS adds
// that many run-executor processes beside `brood up`.
const headers = { authorization: 'Bearer bench-token-0123456789abcdef0123456789' };
const brood = {
  server(context) {
    const models = [{ id: 'scripted', contextWindow: 200_000, maxTokens: 4096 }];
    writeFileSync(
      `${context.data}/brood.json5`,
      JSON.stringify({
        models: {
          providers: {
            local: { api: 'openai-completions', baseUrl: 'http://127.0.0.1:23000/v1', apiKey: 'none', models },
          },
        },
        agents: {
          defaults: {
            model: 'local/scripted',
            workspace: `${context.data}/workspace`,
            subagents: { maxConcurrent: 1000, maxChildrenPerAgent: 1000 },
          },
          entries: { main: {} },
        },
        tools: { allow: ['sessions_spawn', 'sessions_yield', 'read'] },
      }),
    );
    for (const file of ['note.txt', 'page.txt']) cpSync(`${kit}/${file}`, `${context.data}/workspace/${file}`);
    redis(context);
  },
  env: { BROOD_TOKEN: headers.authorization.slice(7), REDIS_URL: 'redis://127.0.0.1:23010' },
  launch({ start, data }) {
    const run = (port, ...command) =>
      start('node', [
        `${process.env.BROOD_REPO}/node_modules/.bin/brood`,
        ...command,
        '--config',
        `${data}/brood.json5`,
        '--data',
        `${data}/brood`,
        '--port',
        String(port),
      ]);
    const executors = Array.from({ length: Number(process.env.BROOD_EXECUTORS ?? 0) }, (_, i) =>
      run(23020 + i, 'service', 'run-executor'),
    );
    return [run(23001, 'up'), ...executors];
  },
  async ask({ call }, { task }) {
    const api = 'http://127.0.0.1:23001/v1';
    const { runId, sessionKey } = await call('POST', `${api}/sessions`, { message: task }, headers);
    const events = process.env.WATCHED && (await request(`${api}/sessions/${sessionKey}/events`, { headers })).body;
    if (events) events.on('error', () => {}).resume();
    const { result } = await call('GET', `${api}/runs/${runId}?wait=60`, undefined, headers);
    if (events) events.destroy();
    return result;
  },
};

export const stacks = {
  none: { worker: 'none' },
  restate: {
    worker: 'restate',
    env: { RESTATE_LOGGING: 'WARN' },
    door: 'http://127.0.0.1:23010/agent/run',
    server: ({ start, data }) =>
      start(`${kit}/../node_modules/@restatedev/restate-server-linux-${process.arch}/bin/restate-server`, [
        '--no-logo',
        '-c',
        `${kit}/restate.toml`,
        '--base-dir',
        data,
        '--default-num-partitions',
        process.env.PARTITIONS ?? '2',
      ]),
    register: ({ post }) => post('http://127.0.0.1:23011/deployments', { uri: 'http://127.0.0.1:23001' }),
  },
  bullmq: { worker: 'bullmq', server: redis },
  brood,
};
