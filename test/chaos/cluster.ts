// Brood as it is deployed: replicas of every service, each a process with its own link to one durable Redis.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { SERVICES } from '../../packages/cli/src/services.ts';
import { makeDisk } from './disk.ts';
import { Link } from './network.ts';
import { startPostgres } from './postgres.ts';
import { Supervised } from './supervised.ts';
import { MAX_CHILDREN } from './workload.ts';

export const LEASE_MS = 3000;
const REPLICAS = 2;
const BROOD_BIN = join(import.meta.dirname, '../../packages/cli/bin/brood.js');
const SKEWED_CLOCK = join(import.meta.dirname, 'skewed-clock.ts');

/** The defaults, but for a shorter lease, drain and wait for a silent provider. */
const settingsFor = ({ workspace, providerUrl, webhookUrl, noNamespace }) => ({
  models: {
    providers: {
      local: {
        api: 'openai-completions',
        baseUrl: providerUrl,
        idleTimeoutSeconds: 4,
        models: [{ id: 'scripted', contextWindow: 200_000, maxTokens: 4096 }],
      },
    },
  },
  agents: {
    defaults: {
      model: 'local/scripted',
      workspace,
      subagents: { maxChildrenPerAgent: MAX_CHILDREN },
      // The sandbox needs a user namespace too.
      ...(noNamespace && { sandbox: { mode: 'off' } }),
    },
  },
  // By default the queue's jobs are a guest's, and so always sandboxed.
  ...(noNamespace && { principals: { queue: { scopes: ['operator.write'] } } }),
  webhooks: { hook: { url: webhookUrl, secret: randomBytes(32).toString('base64') } },
  executor: { leaseSeconds: LEASE_MS / 1000, drainSeconds: 1 },
});

export async function startCluster(options) {
  const { folder } = options;
  const [workspace, configFile, socket] = ['workspace', 'brood.json5', 'redis.sock'].map((name) => join(folder, name));
  const env = { PATH: process.env.PATH, HOME: folder, TMPDIR: folder };
  const git = (...args) => execFileSync('git', args, { cwd: workspace, env, encoding: 'utf8' });
  await mkdir(workspace);
  git('init', '-q', '-b', 'main');
  git('-c', 'user.name=Chaos', '-c', 'user.email=chaos@example.com', 'commit', '-qm', 'first', '--allow-empty');
  await writeFile(configFile, JSON.stringify(settingsFor({ ...options, workspace })));
  const disks = {
    redis: await makeDisk(join(folder, 'redis'), options),
    data: await makeDisk(join(folder, 'data'), options),
  };

  const durable = ['--appendonly', 'yes', '--appendfsync', 'always', '--save', '', '--dir', disks.redis.path];
  const server = new Supervised('redis', {
    command: ['redis-server', '--port', '0', '--unixsocket', socket, ...durable],
    upWhen: /ready to accept connections/i,
  });
  const connect = () =>
    new Redis({ path: socket, maxRetriesPerRequest: null, retryStrategy: () => 100 }).on('error', () => {});

  const postgres = options.postgres ? await startPostgres(folder, env, options) : undefined;
  disks.database = postgres?.disk ?? disks.data;

  const token = randomBytes(24).toString('hex');
  const replicas = [];
  for (const service of Object.keys(SERVICES)) {
    for (let number = 1; number <= REPLICAS; number++) {
      const link = await Link.to(socket);
      const flags = ['--config', configFile, '--data', disks.data.path, '--port', '0'];
      const replica = new Supervised(`${service} ${number}`, {
        command: [process.execPath, '--import', SKEWED_CLOCK, BROOD_BIN, 'service', service, ...flags],
        env: {
          ...env,
          REDIS_URL: link.url,
          BROOD_DATABASE_URL: postgres?.url,
          BROOD_TOKEN: token,
          BROOD_LOG_LEVEL: 'warn',
        },
        cwd: folder,
        upWhen: /is up at (\S+)/,
      });
      replicas.push(Object.assign(replica, { service, link }));
    }
  }
  return { workspace, git, disks, server, postgres: postgres?.server, redis: connect(), connect, token, replicas };
}
