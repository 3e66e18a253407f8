import type { RequestListener } from 'node:http';
import type { Config } from '@brood/shared';
import type { Store } from '@brood/store';
import type { AdminAccess } from './admin-access.ts';
import type { Logger } from './logger.ts';
import type { Metrics } from './metrics.ts';
import type { CallObserver } from './observe/call-observer.ts';

/** What the process gives to each service in it. */
export interface ServiceContext {
  /** The one in force: a reload replaces it, and adds to `secretPaths`. */
  readonly config: Config;
  store: Store;
  log: Logger;
  dataDir: string;
  /** In the data folder, unless that is a temporary one. */
  checkpointsDir: string;
  /**
   * What tools must never reach: the data folder, the configuration file, a `.env` beside it or in a workspace, and
   * where secrets are mounted. The paths are absolute, and need not exist.
   */
  readonly secretPaths: string[];
  admin: AdminAccess;
  /** Where this process listens. */
  url: string;
  /** Where the gateway is likely to listen, for links, when the configuration does not say. */
  gatewayUrl: string;
  metrics: Metrics;
  calls: CallObserver;
}

export interface Service {
  stop(): Promise<void>;
  /** The other services of its process need it while they stop. */
  stopsLast?: boolean;
  /** Only the gateway has this: it answers whatever is not a health route. */
  handle?: RequestListener;
  /** A reload has changed the configuration. No work sees the new one before this is called. */
  reconfigure?(): Promise<void>;
  /** Why it cannot take work now, if so. */
  notReady?(): string | undefined;
}

/** What a service's package exports. */
export interface ServiceModule {
  start(context: ServiceContext): Promise<Service>;
}
