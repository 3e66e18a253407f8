import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { SandboxLimits } from '@brood/shared';
import type { NetworkOptions } from '../network/network-policy.ts';
import type { AccessPolicy, PathRule } from './access-policy.ts';
import { IN_NEW_SESSION, ISOLATION, probeSandbox } from './bubblewrap.ts';
import { HOST_VIEW, viewWithMounts } from './file-view.ts';
import { markFirstCommand } from './first-commands.ts';
import { findGitMounts } from './git-layout.ts';
import { notesOnGit } from './git-notes.ts';
import { GIT_WRAPPER_FOLDER, gitConfigFile, gitWrapperFile } from './git-setup.ts';
import { COMMON_ENV, type Launcher, SYSTEM_PATH, shell } from './launchers.ts';
import { type Dependencies, type Layers, pythonEnv } from './layers.ts';
import { MB, resolveLimits } from './limits/limits.ts';
import { AT_LOW_PRIORITY } from './limits/low-priority.ts';
import { planMounts } from './mounts.ts';
import { SharedNamespaces, TEMP_MOUNT } from './namespaces.ts';
import { NestedRepositories } from './nested-repositories.ts';
import { outputOf } from './output-of.ts';
import { Overlays } from './overlays.ts';
import { isWithin } from './paths.ts';
import type { Launch } from './process.ts';
import { type HostAsker, SandboxControls } from './sandbox-controls.ts';
import { MAX_SECRET_BYTES } from './secrets/kinds.ts';
import { IGNORE_FILE, notesOnHidden, Placeholders } from './secrets/placeholders.ts';
import { findSystemFiles, NODE_LINKS_FOLDER, type SystemFiles } from './system-files.ts';
import { findOperatorTools, type OperatorTools, type ToolOptions } from './toolchains/operator-tools.ts';

/** Each is a mount, as are the folders above it, and bubblewrap takes 9,000 arguments. */
const MAX_HIDDEN_FILES = 500;
const SANDBOX_HOME = '/run/brood/home';
/** Where /tmp, the home folder and /dev/shm really are: in one file system, so that one limit covers them. */
const TEMP = { tmp: join(TEMP_MOUNT, 'tmp'), home: join(TEMP_MOUNT, 'home'), shm: join(TEMP_MOUNT, 'shm') };

export interface SandboxOptions {
  /** `true` is the host's whole network. */
  network: boolean | NetworkOptions;
  /** With it, a host that `network` does not allow is asked for, instead of refused. */
  hostAsker?: HostAsker;
  limits?: SandboxLimits;
  /** Its commands get only the CPU time that others leave. */
  lowPriority?: boolean;
  /** Without them, commands get only the system's programs and Brood's own Node. */
  tools?: ToolOptions;
  /** Keeps the time of the first command in each folder, since no list of alternates written after that is trusted. */
  marksFolder?: string;
}

/** What a sandbox is made of, besides its policy. */
interface Parts {
  bwrap: string;
  namespaces: SharedNamespaces;
  controls: SandboxControls;
  lowPriority: boolean;
  overlays: Overlays;
  tools: OperatorTools;
  dependencies: Dependencies | undefined;
  gitMounts: PathRule[];
  isWorktree: boolean;
}

let system: SystemFiles | undefined;

/**
 * A machine's sandbox. Its commands share temporary space and localhost. Each has its own PID namespace, so that all
 * it started can be ended alone, and its own mounts, so that a secret file which has appeared since is hidden too.
 */
export class Sandbox {
  readonly #policy: AccessPolicy;
  readonly #parts: Parts;
  readonly #placeholders: Placeholders;
  readonly #nested: NestedRepositories;

  /** `layers` is the folder that keeps a worktree's changes to shared folders. */
  static async open(policy: AccessPolicy, options: SandboxOptions, worktree?: { layers?: Layers }): Promise<Sandbox> {
    const layers = worktree?.layers;
    const probe = await probeSandbox();
    if (probe.problem !== undefined) throw new Error(probe.problem);
    system ??= findSystemFiles();
    const hostNetwork = options.network === true;
    const limits = resolveLimits(options.limits);
    const inside = { home: SANDBOX_HOME, hasHostNetwork: hostNetwork };
    const tools = findOperatorTools(policy, system, options.tools, inside);
    // A guest gets neither the operator's caches nor their name, and a worktree has that name already.
    const operatorEnv = options.tools?.withCaches && !layers ? options.tools.operatorEnv : undefined;
    const { marksFolder } = options;
    if (marksFolder && policy.frozen.length > 0) markFirstCommand(policy.root, marksFolder);
    const [gitMounts, gitConfig] = await Promise.all([
      findGitMounts(policy, marksFolder),
      gitConfigFile(policy.root, worktree !== undefined, operatorEnv),
    ]);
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
    const controls = new SandboxControls(namespaces, limits);
    const sandbox = new Sandbox(policy, {
      bwrap: probe.bwrap,
      lowPriority: options.lowPriority ?? false,
      namespaces,
      controls,
      overlays,
      tools,
      dependencies: layers?.dependencies,
      gitMounts,
      isWorktree: worktree !== undefined,
    });
    try {
      const home = join(namespaces.root, TEMP.home);
      writeFiles(home, { ...tools.files, ...gitConfig });
      mkdirSync(join(home, '.config/git'), { recursive: true });
      symlinkSync(IGNORE_FILE, join(home, '.config/git/ignore'));
      writeFiles(home, gitWrapperFile([...tools.searchPath, ...SYSTEM_PATH.split(':')]), 0o755);
      if (overlays.dependencies.length > 0) policy.view = viewWithMounts(namespaces.root, overlays.dependencies);
      await controls.connect(options.network, options.hostAsker);
      return sandbox;
    } catch (error) {
      await sandbox.close();
      throw error;
    }
  }

  private constructor(policy: AccessPolicy, parts: Parts) {
    this.#policy = policy;
    this.#parts = parts;
    this.#placeholders = new Placeholders(parts.namespaces.root);
    this.#nested = new NestedRepositories(policy);
  }

  /** For one command, since it hides the secret files that are there now. */
  async nextLauncher(): Promise<Launcher> {
    const { root, secrets } = this.#policy;
    const outside = this.#parts.gitMounts.map(({ path }) => path).filter((path) => !path.endsWith('/objects'));
    const { files = [], checkouts = [], locked = [] } = (await secrets?.find(outside)) ?? {};
    if (files.length > MAX_HIDDEN_FILES) {
      throw new Error(
        `Commands are unavailable: there are over ${MAX_HIDDEN_FILES} secret files to hide, such as ${files[0]?.path}. An operator can move them, or name them in sandbox.allowSecretFiles.`,
      );
    }
    const hide = (path: string): PathRule => ({ path, access: 'hidden' });
    // A command could unlock a folder, and find what we could not.
    const launcherWith =
      (rules: PathRule[]) =>
      (...call: Parameters<Launcher>) =>
        this.#launch([...rules, ...locked.map(hide)], checkouts, ...call);
    const gitConfigs = files.filter(({ path }) => /\/config(\.worktree)?$/.test(path));
    // Git must read its own settings to give the tracked files.
    const forGit = await this.#placeholders.rulesFor(gitConfigs, async () => undefined);
    const plain = launcherWith([...files.map(({ path }) => hide(path)), ...forGit]);
    const run = (command: string, workdir: string) => outputOf(plain, command, workdir, MAX_SECRET_BYTES);
    const launcher = launcherWith(await this.#placeholders.rulesFor(files, run));
    const notesOn = (output: string) => [...notesOnHidden(root, files, output), ...notesOnGit(output)];
    return (...call) => {
      const { isWritable, ...launch } = launcher(...call);
      return { ...launch, notesOn, cleanUp: this.#nested.watch(checkouts, isWritable) };
    };
  }

  #launch(
    secrets: PathRule[],
    checkouts: string[],
    ...[command, workdir, descriptors]: Parameters<Launcher>
  ): Launch & { isWritable(path: string): boolean } {
    const { bwrap, namespaces, controls, overlays, tools, dependencies, gitMounts, isWorktree } = this.#parts;
    const { root, rules } = this.#policy;
    const { system } = tools;
    const entry = namespaces.enter(descriptors, controls.prelude);
    const mounts = planMounts(this.#policy, system, descriptors, { gitMounts, checkouts, isWorktree }, secrets);
    const hidden = [...rules, ...secrets].filter(({ path, access }) => access === 'hidden' && isWithin(root, path));
    const python = pythonEnv(dependencies, root, workdir);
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
        ...this.#placeholders.ignoreArgs(
          root,
          hidden.map(({ path }) => path),
        ),
        ...['--proc', '/proc', '--dev', '/dev', '--bind', TEMP.shm, '/dev/shm'],
        // These two have no size limit. And a write to the wrong place should fail, rather than vanish.
        ...['--remount-ro', '/dev', '--remount-ro', '/'],
        // Commands can write to folders on this path, so the programs that start the sandbox must not have it.
        ...['--setenv', 'PATH', [...searchPath, NODE_LINKS_FOLDER].join(':')],
        ...['--chdir', workdir],
        ...IN_NEW_SESSION,
        ...(this.#parts.lowPriority ? AT_LOW_PRIORITY : []),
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
      isWritable: mounts.isWritable,
      afterEnd: mounts.afterEnd,
      watch: (pid, kill) => controls.watch(command, pid, kill),
    };
  }

  /** Call it once its commands have ended. */
  async close(): Promise<void> {
    this.#policy.view = HOST_VIEW;
    await this.#parts.namespaces.close();
    await Promise.all([this.#parts.controls.close(), this.#parts.overlays.release()]);
  }
}

function writeFiles(folder: string, files: Record<string, string>, mode?: number): void {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content, { mode });
  }
}
