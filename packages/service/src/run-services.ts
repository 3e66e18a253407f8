import { Store } from '@brood/store';
import { AdminAccess } from './admin-access.ts';
import type { LoadedConfig } from './config-file.ts';
import { checkConfigTrust } from './config-trust.ts';
import { checkpointsFolder, prepareDataDir } from './data-folder.ts';
import { close, createHttpServer, listen, urlOf } from './http-server.ts';
import { shareInstallationId } from './installation-id.ts';
import { LiveConfig } from './live-config.ts';
import { createLogger, type Logger } from './logger.ts';
import { ProcessMetrics } from './metrics.ts';
import { observe } from './observe/index.ts';
import { secretsOfUrl, secretValues } from './secrets.ts';
import type { Service, ServiceModule } from './service.ts';

export interface RunOptions extends LoadedConfig {
  /** By name. One that is still being imported loads while the store connects. */
  services: Record<string, ServiceModule | Promise<ServiceModule>>;
  redisUrl: string;
  /** PostgreSQL. By default, history is in SQLite in the data folder. */
  databaseUrl?: string;
  dataDir: string;
  /** Absolute paths to keep from tools, besides this Brood's own secrets. */
  alsoHidden?: string[];
  /** For a temporary Brood, the user's own data folder, which keeps its checkpoints. It must be hidden too. */
  lastingDataDir?: string;
  /** Reads the configuration again, for a reload. */
  reread?(): Promise<LoadedConfig>;
  /** 0 takes any free port. */
  port: number;
  /** Names the process in the log and to Redis. */
  name?: string;
  logLevel?: string;
  /** Read for `BROOD_TOKEN` and `BROOD_HOST`. */
  env?: NodeJS.ProcessEnv;
}

export interface RunningServices {
  url: string;
  store: Store;
  log: Logger;
  adminToken(): Promise<string>;
  /** Puts the configuration file in force again, unless it is faulty. The log and the fleet tell the outcome. */
  reload(): Promise<void>;
  /** Stops the services, then the server, then the store. Safe to call twice. */
  stop(): Promise<void>;
}

/** Runs services in this process, on one store and one HTTP server. If any cannot start, nothing is left running. */
export async function runServices(options: RunOptions): Promise<RunningServices> {
  const { config, port, databaseUrl, name = 'brood', env = process.env } = options;
  const host = env.BROOD_HOST || '127.0.0.1';
  const loading = Promise.all(
    Object.entries(options.services).map(async ([service, module]) => ({ service, module: await module })),
  );
  loading.catch(() => {}); // Reported below, once there is a store to close.

  const secrets = new Set([...secretValues(options, env), ...secretsOfUrl(databaseUrl)]);
  const log = createLogger({ name, secrets, level: options.logLevel });
  const dataDir = await prepareDataDir(options.dataDir);
  await checkConfigTrust(options, dataDir);
  const store = await Store.connect({ url: options.redisUrl, log, name, config, dataDir, databaseUrl });

  const running = new Map<string, Service>();
  let phase: 'starting' | 'draining' | undefined = 'starting';
  let handle: Service['handle'];
  const shared = { metrics: new ProcessMetrics(), admin: new AdminAccess(store, dataDir, env, secrets) };
  const onChange = () =>
    Promise.all(
      [...running].map(([service, instance]) =>
        instance.reconfigure?.().catch((err) => log.error({ err, service }, 'did not adapt to the new configuration')),
      ),
    );
  const { reread, alsoHidden = [] } = options;
  const live = new LiveConfig(options, alsoHidden, { store, log, dataDir, env, secrets, reread, onChange });
  // A service that is still starting would miss the change.
  const started = Promise.withResolvers<void>();
  const reload = (id?: string) => started.promise.then(() => (phase ? undefined : live.reload(id)));
  store.fleet.on('reload', reload);
  const server = createHttpServer({
    ...shared,
    log,
    fallback: () => handle,
    reasonsNotReady: () =>
      [
        phase,
        store.isReady() ? undefined : 'Redis is not reachable',
        ...[...running].map(([service, instance]) => {
          const reason = instance.notReady?.();
          return reason && `${service}: ${reason}`;
        }),
      ].flatMap((reason) => reason || []),
  });

  async function shutDown() {
    phase = 'draining';
    live.stop();
    for (const last of [false, true]) {
      await Promise.all(
        [...running]
          .filter(([, { stopsLast = false }]) => stopsLast === last)
          .map(([service, instance]) =>
            instance.stop().catch((err) => log.error({ err, service }, 'did not stop cleanly')),
          ),
      );
    }
    await close(server);
    await store.close();
  }
  let stopping: Promise<void> | undefined;
  const stop = () => (stopping ??= shutDown());

  try {
    const observer = await observe({ store, log, metrics: shared.metrics, name, env });
    running.set('observer', observer);
    const [modules] = await Promise.all([
      loading,
      live.start('run-executor' in options.services),
      shareInstallationId(store, dataDir),
    ]);
    // A known port opens last, so that whoever waits for it finds Brood working. Port 0 has to open first to
    // give the services their URL, and nobody can be waiting for it.
    const url = urlOf(host, port || (await listen(server, host, 0)));
    const gatewayUrl = 'gateway' in options.services ? url : `http://127.0.0.1:${env.BROOD_PORT || 7600}`;
    const context = {
      ...shared,
      calls: observer.calls,
      store,
      dataDir,
      url,
      gatewayUrl,
      checkpointsDir: checkpointsFolder(options.lastingDataDir ?? dataDir),
    };
    const starts = modules.map(async ({ service, module }) => {
      const instance = await module.start({
        ...context,
        log: log.child({ service }),
        get config() {
          return store.config;
        },
        get secretPaths() {
          return live.secretPaths;
        },
      });
      running.set(service, instance);
      handle ??= instance.handle;
    });
    await Promise.allSettled(starts); // So that a slow one is stopped too when another fails.
    await Promise.all(starts);
    if (port) await listen(server, host, port);
    phase = undefined;
    started.resolve();
    return { url, store, log, adminToken: () => shared.admin.token(), reload, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
