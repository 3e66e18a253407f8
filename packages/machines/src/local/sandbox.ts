import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { AccessPolicy } from './access-policy.ts';
import { IN_NEW_SESSION, ISOLATION, probeSandbox } from './bubblewrap.ts';
import { COMMON_ENV, type Launcher, SYSTEM_PATH, shell } from './launchers.ts';
import { planMounts } from './mounts.ts';
import { SharedNamespaces, TEMP_MOUNT } from './namespaces.ts';
import { isWithin } from './paths.ts';
import type { Launch } from './process.ts';
import { findSystemFiles, NODE_LINKS_FOLDER, type SystemFiles } from './system-files.ts';

/** Temporary space is memory. This is room for a package cache and a compiler's temporary files. */
const TEMP_BYTES = 4 * 1024 ** 3;
const SANDBOX_HOME = '/run/brood/home';
/** Where /tmp, the home folder and /dev/shm really are: in one file system, so that one limit covers them. */
const TEMP = { tmp: join(TEMP_MOUNT, 'tmp'), home: join(TEMP_MOUNT, 'home'), shm: join(TEMP_MOUNT, 'shm') };

export interface SandboxOptions {
  network: boolean;
}

let system: SystemFiles | undefined;

/**
 * A machine's sandbox. Its commands share temporary space and localhost. Each has its own PID namespace, so that all
 * it started can be ended alone, and its own mounts, so that a secret file which has appeared since is hidden too.
 */
export class Sandbox {
  readonly #bwrap: string;
  readonly #policy: AccessPolicy;
  readonly #options: SandboxOptions;
  readonly #namespaces: SharedNamespaces;

  static async open(policy: AccessPolicy, options: SandboxOptions): Promise<Sandbox> {
    const probe = await probeSandbox();
    if (probe.problem !== undefined) throw new Error(probe.problem);
    const namespaces = await SharedNamespaces.create(probe, {
      hostNetwork: options.network,
      tempBytes: TEMP_BYTES,
      // An overlay belongs here, at its own path: each command's mount of the folder above brings it along.
      mounts: Object.values(TEMP).flatMap((path) => ['--dir', path]),
    }).catch((cause: Error) => {
      throw new Error(`The sandbox could not start: ${cause.message}`, { cause });
    });
    try {
      ignoreHiddenFiles(policy, join(namespaces.root, TEMP.home));
      return new Sandbox(probe.bwrap, policy, options, namespaces);
    } catch (error) {
      await namespaces.close();
      throw error;
    }
  }

  private constructor(bwrap: string, policy: AccessPolicy, options: SandboxOptions, namespaces: SharedNamespaces) {
    this.#bwrap = bwrap;
    this.#policy = policy;
    this.#options = options;
    this.#namespaces = namespaces;
  }

  readonly launcher: Launcher = (command, workdir, descriptors): Launch => {
    system ??= findSystemFiles();
    const entry = this.#namespaces.enter(descriptors);
    const mounts = planMounts(this.#policy, system, descriptors);
    return {
      argv: [
        ...entry,
        this.#bwrap,
        ...ISOLATION,
        ...['--bind', TEMP.tmp, '/tmp', '--bind', TEMP.home, SANDBOX_HOME],
        ...system.links.flatMap(({ path, target }) => ['--symlink', target, path]),
        ...mounts.args,
        ...['--proc', '/proc', '--dev', '/dev', '--bind', TEMP.shm, '/dev/shm'],
        // These two have no size limit. And a write to the wrong place should fail, rather than vanish.
        ...['--remount-ro', '/dev', '--remount-ro', '/'],
        ...['--chdir', workdir],
        ...IN_NEW_SESSION,
        ...shell(command),
      ],
      cwd: '/',
      env: {
        ...COMMON_ENV,
        PATH: `${NODE_LINKS_FOLDER}:${SYSTEM_PATH}`,
        HOME: SANDBOX_HOME,
        LANG: 'C.UTF-8',
        // A mounted workspace often belongs to another user, and git would refuse it.
        GIT_CONFIG_COUNT: '1',
        GIT_CONFIG_KEY_0: 'safe.directory',
        GIT_CONFIG_VALUE_0: '*',
        // Otherwise npm retries for over a minute before it says that there is no network.
        ...(!this.#options.network && { npm_config_offline: 'true' }),
      },
      afterEnd: mounts.afterEnd,
    };
  };

  /** Call it once its commands have ended. */
  close(): Promise<void> {
    return this.#namespaces.close();
  }
}

/** Lists hidden files in git's own ignore file, or `git add -A` would fail on the placeholders mounted over them. */
function ignoreHiddenFiles({ root, rules }: AccessPolicy, home: string): void {
  const patterns = rules
    .filter(({ path, access }) => access === 'hidden' && isWithin(root, path))
    .map(({ path }) => `/${relative(root, path).replace(/[\\*?[ ]/g, '\\$&')}\n`);
  if (patterns.length === 0) return;
  const file = join(home, '.config/git/ignore');
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, patterns.join(''));
}
