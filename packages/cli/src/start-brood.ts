import module from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { sandboxProblem } from '@brood/machines';
import {
  type LoadedConfig,
  loadConfig,
  prepareDataDir,
  type RunningServices,
  runServices,
  stopOnSignal,
} from '@brood/service';
import type { Finding } from '@brood/shared';
import { recordGateway } from './gateway-record.ts';
import { databaseUrlOf } from './named-file.ts';
import { chooseRedis } from './redis/choose-redis.ts';
import type { PrivateRedis } from './redis/private-redis.ts';
import { SERVICES, type ServiceName } from './services.ts';

/** What shutdown may take beyond the executor's drain. */
export const STOP_MARGIN_MS = 10_000;
const REDIS_WATCH_MS = 1000;
const FLUSH_COMPILE_CACHE_MS = 1000;
/** Checking the sandbox starts several programs, which would hold up the runs that a restart resumes. */
const SANDBOX_CHECK_DELAY_MS = 500;

interface StartOptions extends LoadedConfig {
  /** Just this service; by default, all. */
  only?: ServiceName;
  dataDir?: string;
  /** Absolute paths to keep from tools, besides its own secrets. */
  alsoHidden?: string[];
  /** Where checkpoints go, if `dataDir` is temporary. */
  lastingDataDir?: string;
  /** Reads the configuration again, for a reload. */
  reread?(): Promise<LoadedConfig>;
  /** By default, any free port. */
  port?: number;
  /** By default, the data folder's private Redis. */
  redisUrl?: string;
  /** By default, SQLite in the data folder. */
  databaseUrl?: string;
  logLevel?: string;
  /** Lets other commands find it. A temporary Brood must not be found, since it is about to stop. */
  discoverable?: boolean;
  /** Takes no Redis, token or address from the environment. */
  isolated?: boolean;
}

export interface Brood extends RunningServices {
  dashboardUrl: string;
  stopTimeoutMs: number;
}

/** Starts Brood in this process. The caller stops it, and may leave that to `stopOnSignal`. */
export async function startBrood(options: StartOptions): Promise<Brood> {
  const { config, only, port = 0 } = options;
  const names = only ? [only] : (Object.keys(SERVICES) as ServiceName[]);
  const services = Object.fromEntries(names.map((name) => [name, SERVICES[name]()]));
  Promise.allSettled(Object.values(services)); // They load while Redis starts; runServices reports a failure.

  const undo: (() => Promise<void>)[] = [];
  async function undoAll() {
    for (const step of undo.toReversed()) await step();
  }
  let stopping: Promise<void> | undefined;
  const stop = () => (stopping ??= undoAll());

  try {
    const env = options.isolated ? {} : process.env;
    const dataDir = await prepareDataDir(options.dataDir);
    const { url: redisUrl, producerUrl, server } = await chooseRedis(options.redisUrl, dataDir, env);
    if (server) undo.push(() => server.leave());

    const databaseUrl = await databaseUrlOf(options.databaseUrl, env);
    const running = await runServices({ ...options, services, dataDir, port, redisUrl, databaseUrl, env, name: only });
    undo.push(running.stop);
    running.store.selfChecks.run = () => checkSelf(running, names, options.file);
    if (server) undo.push(restartWhenDown(server, running));

    if ('run-executor' in services) {
      const warn = () => warnIfNoSandbox(config, only ? (text) => running.log.warn(text) : console.error);
      // On a terminal, a late warning would be drawn over.
      if (options.discoverable && !process.stderr.isTTY) setTimeout(warn, SANDBOX_CHECK_DELAY_MS).unref();
      else void warn();
    }

    const dashboardUrl = config.gateway.publicUrl ?? running.url;
    if (options.discoverable && 'gateway' in services) {
      undo.push(
        await recordGateway(dataDir, { url: running.url, dashboardUrl, producerRedisUrl: producerUrl }, env.BROOD_HOST),
      );
    }
    return { ...running, dashboardUrl, stop, stopTimeoutMs: config.executor.drainSeconds * 1000 + STOP_MARGIN_MS };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function checkSelf({ store, log }: RunningServices, names: ServiceName[], file?: string): Promise<Finding[]> {
  const { members, profiles } = store.fleet;
  const executors = [...profiles].filter(([id]) => members[id]?.services['run-executor'] !== undefined);
  const folders = executors.flatMap(([, { folders }]) => folders.map(({ path }) => path));
  try {
    return await (await import('./doctor/own-host.ts')).checkProcess(names, store.config, file, folders);
  } catch (err) {
    log.error({ err }, 'could not check itself');
    return [];
  }
}

/** Otherwise the first to learn of it would be a model, when its command is refused. */
async function warnIfNoSandbox({ agents }: LoadedConfig['config'], warn: (text: string) => void): Promise<void> {
  if ([...agents.values()].every(({ sandbox }) => sandbox.mode === 'off')) return;
  const problem = await sandboxProblem();
  if (problem) warn(problem);
}

/** Nothing else would restart a private Redis that crashed. Returns the function that ends the watch. */
function restartWhenDown(server: PrivateRedis, { store, log }: RunningServices): () => Promise<void> {
  const ended = new AbortController();
  const watching = (async () => {
    while (await sleep(REDIS_WATCH_MS, true, { signal: ended.signal }).catch(() => false)) {
      if (!store.isReady()) await server.ensureRunning().catch((err) => log.error({ err }, 'cannot restart Redis'));
    }
  })();
  return () => {
    ended.abort();
    return watching;
  };
}

export interface ServeFlags {
  config?: string;
  data?: string;
  port: number;
  redis?: string;
  database?: string;
}

interface ServeOptions extends LoadedConfig {
  only?: ServiceName;
  /** Runs after the signal, while the services still answer. */
  beforeStop?(): Promise<void>;
}

/** Starts Brood as the command line asks, to run until a signal. */
export async function serve(flags: ServeFlags, { beforeStop, ...options }: ServeOptions): Promise<Brood> {
  const { data: dataDir, port, redis: redisUrl, database: databaseUrl } = flags;
  // A file that has gone is an error, and not a return to the defaults.
  const reread = () => loadConfig(options.file);
  const starting = startBrood({ ...options, reread, dataDir, port, redisUrl, databaseUrl, discoverable: true });
  const stop = async (brood: Brood) => {
    await beforeStop?.();
    await brood.stop();
  };
  const stoppable = starting.then((brood) => ({ ...brood, stop: () => stop(brood) }));
  stopOnSignal(stoppable);
  const brood = await stoppable;
  // Node writes the cache at exit, which a crash skips, and the start after a crash is the one that must be quick.
  // Some code is loaded only when it is first used. With nothing new, a flush writes nothing.
  setInterval(() => module.flushCompileCache?.(), FLUSH_COMPILE_CACHE_MS).unref();
  return brood;
}
