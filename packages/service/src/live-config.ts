// The configuration that is in force in this process, and the folders that it names. A reload replaces it whole or not at all.
import { isDeepStrictEqual } from 'node:util';
import { type Config, messageOf, OneAtATime, withoutSecrets } from '@brood/shared';
import type { Store } from '@brood/store';
import type { LoadedConfig } from './config-file.ts';
import { checkConfigTrust } from './config-trust.ts';
import { LocalFolders } from './local-folders.ts';
import type { Logger } from './logger.ts';
import { secretPaths, secretValues } from './secrets.ts';

/** Read once, as a process starts. */
const FIXED_SECTIONS = ['executor', 'gateway'] as const;
/** More than are ever waited for at once. */
const MAX_RELOAD_IDS = 8;
const SCAN_EVERY_MS = 2000;

interface LiveConfigOptions {
  store: Store;
  log: Logger;
  dataDir: string;
  env: NodeJS.ProcessEnv;
  /** The values that the log hides. */
  secrets: Set<string>;
  reread?(): Promise<LoadedConfig>;
  /** Called at the moment of a change, before any work can see it. */
  onChange(): Promise<unknown>;
}

export class LiveConfig {
  /** Only ever added to: a file that held a secret before a reload still does. */
  secretPaths: string[];
  readonly #options: LiveConfigOptions;
  readonly #updates = new OneAtATime();
  #folders: LocalFolders | undefined;
  #scans: NodeJS.Timeout | undefined;
  #scanError = '';

  constructor(loaded: LoadedConfig, alsoHidden: string[], options: LiveConfigOptions) {
    this.#options = options;
    this.secretPaths = [...secretPaths(loaded, options.dataDir, options.env), ...alsoHidden];
  }

  async start(isExecutor: boolean): Promise<void> {
    const { store, dataDir } = this.#options;
    this.#folders = await LocalFolders.open(store, dataDir, isExecutor);
    await store.fleet.publish(await this.#foldersOf(store.config));
    this.#scans = setInterval(() => this.#rescan(), SCAN_EVERY_MS).unref();
  }

  stop(): void {
    clearInterval(this.#scans);
  }

  /** Never rejects: the outcome goes to the log and into the process's profile, with `reloadId`. */
  reload(reloadId?: string): Promise<void> {
    const { store, log, secrets } = this.#options;
    const update = async () => {
      const status = await this.#adopt().catch((cause) => {
        const error = withoutSecrets(messageOf(cause), secrets);
        log.error(`the configuration was not reloaded, and the old one stays in force: ${error}`);
        return { error };
      });
      await store.fleet.publish({
        config: { ...store.fleet.profile.config, ...status },
        reloadIds: [...(store.fleet.profile.reloadIds ?? []), ...(reloadId ? [reloadId] : [])].slice(-MAX_RELOAD_IDS),
      });
    };
    return this.#updates.run('', update).catch((err) => log.error({ err }, 'could not report a reload'));
  }

  async #adopt(): Promise<{ needsRestart?: string[] }> {
    const { store, log, dataDir, env, secrets, reread, onChange } = this.#options;
    if (!reread) throw new Error('this process was not started from a configuration file');
    const loaded = await reread();
    for (const secret of secretValues(loaded, env)) secrets.add(secret);
    await checkConfigTrust(loaded, dataDir);
    const before = store.config;
    const config = { ...loaded.config, executor: before.executor, gateway: before.gateway };
    const isSame = isDeepStrictEqual(config, before);
    const folders = await this.#foldersOf(config);
    this.secretPaths = [...new Set([...this.secretPaths, ...secretPaths(loaded, dataDir, env)])];
    await store.configure(isSame ? before : config, folders, isSame ? undefined : onChange);
    const changed = FIXED_SECTIONS.filter((name) => !isDeepStrictEqual(loaded.config[name], before[name]));
    const needsRestart = changed.length > 0 ? changed : undefined;
    const outcome = isSame ? 'the configuration has not changed' : 'reloaded the configuration';
    log.info({ id: store.fleet.profile.config.id, needsRestart }, outcome);
    return { needsRestart };
  }

  async #foldersOf(config: Config) {
    await this.#folders?.scan(config);
    return (await this.#folders?.profile(config)) ?? {};
  }

  #rescan(): void {
    const { store, log } = this.#options;
    const update = async () => {
      if (await this.#folders?.scan(store.config)) await store.fleet.publish(await this.#foldersOf(store.config));
    };
    if (!store.isReady()) return;
    this.#updates.run('', update).catch((error) => {
      if (this.#scanError !== messageOf(error) && store.isReady()) log.warn(messageOf(error));
      this.#scanError = messageOf(error);
    });
  }
}
