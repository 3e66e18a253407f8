import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import type { SandboxLimits } from '@brood/shared';
import type { NetworkOptions } from '../network/network-policy.ts';
import type { AccessPolicy, PathRule } from './access-policy.ts';
import { IN_NEW_SESSION, ISOLATION, probeSandbox } from './bubblewrap.ts';
import { HOST_VIEW, viewWithMounts } from './file-view.ts';
import { findGitMounts } from './git-layout.ts';
import { GIT_WRAPPER_FOLDER, gitConfigFile, gitWrapperFile } from './git-setup.ts';
import { COMMON_ENV, type Launcher, SYSTEM_PATH, shell } from './launchers.ts';
import { type Dependencies, type Layers, NO_DEPENDENCIES, pythonEnv } from './layers.ts';
import { MB, resolveLimits } from './limits/limits.ts';
import { planMounts } from './mounts.ts';
import { SharedNamespaces, TEMP_MOUNT } from './namespaces.ts';
import { Overlays } from './overlays.ts';
import { isWithin } from './paths.ts';
import type { Launch } from './process.ts';
import { SandboxControls } from './sandbox-controls.ts';
import { findSystemFiles, NODE_LINKS_FOLDER, type SystemFiles } from './system-files.ts';
import { findOperatorTools, type OperatorTools, type ToolOptions } from './toolchains/operator-tools.ts';

const SANDBOX_HOME = '/run/brood/home';
/** Where /tmp, the home folder and /dev/shm really are: in one file system, so that one limit covers them. */
const TEMP = { tmp: join(TEMP_MOUNT, 'tmp'), home: join(TEMP_MOUNT, 'home'), shm: join(TEMP_MOUNT, 'shm') };

export interface SandboxOptions {
  /** `true` is the host's whole network. */
  network: boolean | NetworkOptions;
  limits?: SandboxLimits;
  /** Without them, commands get only the system's programs and Brood's own Node. */
  tools?: ToolOptions;
}

/** What a sandbox is made of, besides its policy. */
interface Parts {
  bwrap: string;
  namespaces: SharedNamespaces;
  controls: SandboxControls;
  overlays: Overlays;
  tools: OperatorTools;
  dependencies: Dependencies;
  gitMounts: PathRule[];
}

let system: SystemFiles | undefined;

/**
 * A machine's sandbox. Its commands share temporary space and localhost. Each has its own PID namespace, so that all
 * it started can be ended alone, and its own mounts, so that a secret file which has appeared since is hidden too.
 */
export class Sandbox {
  readonly #policy: AccessPolicy;
  readonly #parts: Parts;

  /** `layers` is the folder that keeps a worktree's changes to shared folders. */
  static async open(policy: AccessPolicy, options: SandboxOptions, layers?: Layers): Promise<Sandbox> {
    const probe = await probeSandbox();
    if (probe.problem !== undefined) throw new Error(probe.problem);
    system ??= findSystemFiles();
    const hostNetwork = options.network === true;
    const limits = resolveLimits(options.limits);
    const inside = { home: SANDBOX_HOME, hasHostNetwork: hostNetwork };
    const tools = findOperatorTools(policy, system, options.tools, inside);
    // A guest gets neither the operator's caches nor their name, and a worktree has that name already.
    const operatorEnv = options.tools?.withCaches && !layers ? options.tools.operatorEnv : undefined;
    const [gitMounts, gitConfig] = await Promise.all([findGitMounts(policy), gitConfigFile(policy.root, operatorEnv)]);
    const { namespaces, overlays } = await Overlays.mount(
      { policy, layers, caches: tools.caches, home: TEMP.home },
      (overlays) =>
        SharedNamespaces.create(probe, {
          hostNetwork,
          tempBytes: limits.tempMb * MB,
          mounts: Object.values(TEMP).flatMap((path) => ['--dir', path]),
          overlays,
        }),
    ).catch((cause: Error) => {
      throw new Error(`The sandbox could not start: ${cause.message}`, { cause });
    });
    const dependencies = layers?.dependencies ?? NO_DEPENDENCIES;
    const controls = new SandboxControls(namespaces, limits);
    const sandbox = new Sandbox(policy, {
      bwrap: probe.bwrap,
      namespaces,
      controls,
      overlays,
      tools,
      dependencies,
      gitMounts,
    });
    try {
      writeFiles(join(namespaces.root, TEMP.home), { ...tools.files, ...gitIgnoreFile(policy), ...gitConfig });
      writeFiles(
        join(namespaces.root, TEMP.home),
        gitWrapperFile([...tools.searchPath, ...SYSTEM_PATH.split(':')]),
        0o755,
      );
      if (overlays.dependencies.length > 0) policy.view = viewWithMounts(namespaces.root, overlays.dependencies);
      await controls.connect(options.network);
      return sandbox;
    } catch (error) {
      await sandbox.close();
      throw error;
    }
  }

  private constructor(policy: AccessPolicy, parts: Parts) {
    this.#policy = policy;
    this.#parts = parts;
  }

  readonly launcher: Launcher = (command, workdir, descriptors): Launch => {
    const { bwrap, namespaces, controls, overlays, tools, dependencies, gitMounts } = this.#parts;
    const { system } = tools;
    const entry = namespaces.enter(descriptors, controls.prelude);
    const mounts = planMounts(this.#policy, system, descriptors, gitMounts);
    const python = pythonEnv(dependencies, this.#policy.root, workdir);
    const searchPath = new Set([
      join(SANDBOX_HOME, GIT_WRAPPER_FOLDER),
      ...python.searchPath,
      ...tools.searchPath,
      ...SYSTEM_PATH.split(':'),
    ]);
    return {
      argv: [
        ...entry,
        bwrap,
        ...ISOLATION,
        ...['--bind', TEMP.tmp, '/tmp', '--bind', TEMP.home, SANDBOX_HOME],
        ...mounts.args,
        ...overlays.bindings(),
        ...['--proc', '/proc', '--dev', '/dev', '--bind', TEMP.shm, '/dev/shm'],
        // These two have no size limit. And a write to the wrong place should fail, rather than vanish.
        ...['--remount-ro', '/dev', '--remount-ro', '/'],
        // Commands can write to folders on this path, so the programs that start the sandbox must not have it.
        ...['--setenv', 'PATH', [...searchPath, NODE_LINKS_FOLDER].join(':')],
        ...['--chdir', workdir],
        ...IN_NEW_SESSION,
        ...shell(command),
      ],
      cwd: '/',
      env: {
        ...COMMON_ENV,
        PATH: SYSTEM_PATH,
        HOME: SANDBOX_HOME,
        LANG: 'C.UTF-8',
        // A mounted workspace often belongs to another user, and git would refuse it.
        GIT_CONFIG_COUNT: '1',
        GIT_CONFIG_KEY_0: 'safe.directory',
        GIT_CONFIG_VALUE_0: '*',
        // Each mount is a file system, and root may be a subfolder of its repository.
        GIT_DISCOVERY_ACROSS_FILESYSTEM: '1',
        ...controls.env,
        ...python.env,
        ...tools.env,
      },
      afterEnd: mounts.afterEnd,
      watch: controls.watch,
    };
  };

  /** Call it once its commands have ended. */
  async close(): Promise<void> {
    this.#policy.view = HOST_VIEW;
    await this.#parts.namespaces.close();
    await Promise.all([this.#parts.controls.close(), this.#parts.overlays.release()]);
  }
}

/** Lists hidden files in git's own ignore file, or `git add -A` would fail on the placeholders mounted over them. */
function gitIgnoreFile({ root, rules }: AccessPolicy): Record<string, string> {
  const patterns = rules
    .filter(({ path, access }) => access === 'hidden' && isWithin(root, path))
    .map(({ path }) => `/${relative(root, path).replace(/[\\*?[ ]/g, '\\$&')}\n`);
  return patterns.length > 0 ? { '.config/git/ignore': patterns.join('') } : {};
}

function writeFiles(folder: string, files: Record<string, string>, mode?: number): void {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content, { mode });
  }
}
