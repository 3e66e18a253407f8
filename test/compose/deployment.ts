// A compose project of the trial's own, on free ports, with a mounted repository that a stranger owns where it can.
import { execFile, execFileSync } from 'node:child_process';
import { chmod, mkdir, mkdtemp, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { NO_PROVIDER_VARIABLES } from '../support/no-providers.ts';
import { freePort } from '../support/redis.ts';

export const PROVIDER_KEY = 'made-up-provider-key-0123456789';
export const PARTS = Array.from({ length: 24 }, (_, place) => `Part ${String(place).padStart(2, '0')}`);

/** Not the image's user, and not root, unless the trial has no choice. */
const OWNER = Number(process.env.TRIAL_OWNER ?? (process.getuid() || 4321));
const ROOT = join(import.meta.dirname, '../..');

const SETTINGS = {
  models: {
    providers: {
      local: {
        api: 'openai-completions',
        baseUrl: 'http://model:8000/v1',
        apiKey: `\${OPENAI_API_KEY}`,
        models: [{ id: 'scripted' }],
      },
      // The key's variable makes this a provider too, and doctor calls every provider.
      openai: { baseUrl: 'http://model:8000/v1' },
    },
  },
  agents: {
    defaults: { model: 'local/scripted', subagents: { maxChildrenPerAgent: PARTS.length, maxConcurrent: 100 } },
    // Docker picks its networks' addresses from these ranges.
    entries: {
      online: { sandbox: { network: { allow: ['model:8000', '172.16.0.0/12:8000', '192.168.0.0/16:8000'] } } },
    },
  },
};

export async function prepareDeployment() {
  const folder = await realpath(await mkdtemp(join(tmpdir(), 'brood-compose-')));
  await chmod(folder, 0o755);
  const repository = join(folder, 'my repository');
  await mkdir(join(repository, 'parts'), { recursive: true });
  const files = {
    ...Object.fromEntries(PARTS.map((text, place) => [`parts/${place}.txt`, text])),
    'package.json': JSON.stringify({ scripts: { build: 'cp source.js built.js', test: 'node built.js' } }),
    '.gitignore': 'prepared\n',
  };
  for (const [name, text] of Object.entries(files)) await writeFile(join(repository, name), text);
  await writeFile(join(folder, 'brood.json5'), JSON.stringify(SETTINGS), { mode: 0o644 });

  const isRoot = process.getuid() === 0;
  if (isRoot) execFileSync('chown', ['-R', `${OWNER}:${OWNER}`, repository]);
  /** Runs a script in the repository, as its owner. */
  const sh = (script) =>
    execFileSync('sh', ['-ec', script], {
      cwd: repository,
      encoding: 'utf8',
      env: { PATH: process.env.PATH },
      ...(isRoot && { uid: OWNER, gid: OWNER }),
    }).trim();
  sh('git init -q -b main; git add .; git -c user.name=Trial -c user.email=trial@localhost commit -qm first');

  const env = {
    ...process.env,
    ...NO_PROVIDER_VARIABLES,
    COMPOSE_PROJECT_NAME: `brood-trial-${process.pid}`,
    COMPOSE_FILE: `docker-compose.yml:test/compose/compose.yml${process.env.TRIAL_BWRAP ? ':test/compose/bubblewrap.yml' : ''}`,
    BROOD_CONFIG: join(folder, 'brood.json5'),
    BROOD_WORKSPACE: repository,
    BROOD_PORT: await freePort(),
    BROOD_GATEWAY_PORTS: '',
    BROOD_REDIS_PORT: await freePort(),
    TRIAL_MODEL_PORT: await freePort(),
    OPENAI_API_KEY: PROVIDER_KEY,
  };
  const docker = async (...args) =>
    (await promisify(execFile)('docker', args, { cwd: ROOT, env, maxBuffer: 2 ** 26 })).stdout.trim();

  return {
    owner: OWNER,
    sh,
    docker,
    /** Runs the commands of a section of the docs, with `brood.tgz` in the trial's folder. */
    async follow(commands) {
      const script = commands.replaceAll('brood.tgz', '"$BACKUP"');
      await promisify(execFile)('sh', ['-ec', script], {
        cwd: ROOT,
        env: { ...env, BACKUP: join(folder, 'brood.tgz') },
      });
    },
    url: `http://127.0.0.1:${env.BROOD_PORT}`,
    /** Tells the model to `hold` or `release` its readers, or nothing, and gives the calls that it has had. */
    model: async (order = '') => (await fetch(`http://127.0.0.1:${env.TRIAL_MODEL_PORT}/${order}`)).json(),
    async containersOf(service) {
      const ids = (await docker('compose', 'ps', '-q', service)).split('\n');
      return JSON.parse(await docker('inspect', ...ids)).map(({ Id, NetworkSettings }) => ({
        id: Id,
        address: Object.values(NetworkSettings.Networks)[0].IPAddress,
      }));
    },
    async remove() {
      await docker('compose', 'down', '--volumes', '--timeout', '2');
      await rm(folder, { recursive: true, force: true });
    },
  };
}
