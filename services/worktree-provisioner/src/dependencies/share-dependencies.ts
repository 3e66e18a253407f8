// Gives a new checkout the dependencies of the one that it started from: as overlays where they can be had, else as copies.
import { appendFile, mkdir, rename, stat, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { entryAt, gitDirOf, makeFolders, realPathOf, WorktreeError, within } from '@brood/git';
import {
  canOverlay,
  changesIn,
  type Dependencies,
  isSecretFile,
  layersOf,
  localMachine,
  manifestIn,
  readLayers,
  runCommand,
  sandboxProblem,
  scanFolder,
  type ToolOptions,
} from '@brood/machines';
import { ignoring } from '@brood/shared';
import { inAttempt } from '../git/attempt-folders.ts';
import { excludePatternFor } from '../git/checkout.ts';
import { pathsOf, type Worktree } from '../git/worktree.ts';
import { findEditableFolders } from './editable-installs.ts';
import { type Dependency, findDependencies } from './find-dependencies.ts';
import { relocate } from './relocate.ts';

/** Each is one more mount for every command. Further folders are copied. */
const MAX_OVERLAYS = 64;
/** Time enough for several gigabytes on a busy disk. */
const COPY_TIMEOUT_MS = 10 * 60_000;
/** Both clone the files where the file system can. An overlay's deletions are devices and attributes, which `-a` keeps. */
const COPY = process.platform === 'darwin' ? 'cp -ac' : 'cp -a --no-preserve=ownership --reflink=auto';

export interface SharingOptions {
  /** `worktrees.dependencies`. */
  wanted: boolean | string[];
  /** The managed worktree that this one starts from. */
  parent?: Worktree;
  /** Overlays exist only in a sandbox. */
  isSandboxed: boolean;
  secretPaths: string[];
  tools?: ToolOptions;
  signal?: AbortSignal;
}

/** Call it before any command runs in the checkout. A repeat does nothing. */
export async function shareDependencies(worktree: Worktree, options: SharingOptions): Promise<void> {
  const layers = layersOf(worktree.path);
  if (await entryAt(layers)) return;
  await inAttempt(pathsOf(worktree), 'create', async (attempt) => {
    const draft = join(attempt, 'layers');
    await mkdir(draft);
    const dependencies = options.wanted ? await prepare(worktree, attempt, options) : undefined;
    await writeFile(
      manifestIn(draft),
      JSON.stringify({ overlays: [], copies: [], virtualEnvs: [], pythonPath: [], ...dependencies }),
    );
    // A provisioner that was taken for dead may have made them meanwhile.
    await rename(draft, layers).catch(ignoring('ENOTEMPTY'));
  });
}

async function prepare(
  worktree: Worktree,
  attempt: string,
  options: SharingOptions,
): Promise<Dependencies | undefined> {
  const { wanted, parent, secretPaths, tools, signal } = options;
  const { path: checkout } = worktree;
  const parentLayers = parent && readLayers(parent.path);
  const from = parent && parentLayers ? parent.path : worktree.origin;
  // No command has run in the new checkout yet, so its git directory can stand in for a parent's.
  const gitDir = parentLayers ? join(checkout, '.git') : await gitDirOf(from);
  if (!gitDir) return undefined;

  const installed = await findDependencies({ source: from, gitDir }, checkout, Array.isArray(wanted) ? wanted : []);
  const secrets =
    installed.length > 0 ? await Promise.all(secretPaths.map(async (path) => (await realPathOf(path)) ?? path)) : [];
  const found: Dependency[] = [];
  for (const dependency of installed) {
    const isApart = secrets.every((secret) => within(join(from, dependency.path), secret) === undefined);
    // A command can make any untracked folder pass for a virtual environment.
    if (isApart && !(dependency.isVirtualEnv && (await holdsSecretFile(from, dependency.path)))) found.push(dependency);
  }
  const overlaid: string[] = [];
  for (const { path, isSmall } of found) {
    const isWanted = options.isSandboxed && !isSmall && overlaid.length < MAX_OVERLAYS;
    if (isWanted && (await isOverlayPossible(join(from, path), attempt))) overlaid.push(path);
  }
  const copied = found.map(({ path }) => path).filter((path) => !overlaid.includes(path));

  // The parent's overlays come first, over the same sources, and start with the parent's changes.
  const inherited = [...(parentLayers?.dependencies.overlays.entries() ?? [])];
  const draft = join(attempt, 'layers');
  const copyOf = (index: number) => join(attempt, `copy-${index}`);
  const hidden = secretPaths;
  const sandbox = (await sandboxProblem()) === undefined && { network: false };
  await copyAll(
    [
      ...inherited.map(([index]) => [changesIn(layersOf(from), index), changesIn(draft, index)]),
      ...copied.map((path, index) => [join(from, path), copyOf(index)]),
    ],
    { root: attempt, readable: parentLayers ? [from, parentLayers.folder] : [from], hidden, sandbox },
    signal,
  );

  const inDraft = { from, to: checkout, reader: localMachine({ root: attempt, sandbox: false }) };
  const inSource = { ...inDraft, reader: localMachine({ root: from, hidden, sandbox: false }) };
  for (const [index] of inherited) await relocate(changesIn(draft, index), changesIn(draft, index), inDraft);
  for (const [index, path] of overlaid.entries()) {
    const changes = changesIn(draft, inherited.length + index);
    await mkdir(changes);
    await relocate(join(from, path), changes, inSource);
  }

  const overlays = [
    ...inherited.map(([, overlay]) => overlay),
    ...overlaid.map((path) => ({ path, source: join(from, path) })),
  ];
  await exclude(worktree, [...overlays.map(({ path }) => path), ...copied]);
  for (const [index, path] of copied.entries()) {
    if ((await entryAt(copyOf(index)))?.isDirectory()) await relocate(copyOf(index), copyOf(index), inDraft);
    if (await makeFolders(checkout, dirname(path))) await rename(copyOf(index), join(checkout, path));
  }
  for (const { path } of overlays) await makeFolders(checkout, path);

  const virtualEnvs = [
    ...(parentLayers?.dependencies.virtualEnvs ?? []),
    ...found.filter(({ isVirtualEnv }) => isVirtualEnv).map(({ path }) => path),
  ];
  const machine = { root: checkout, readOnly: Boolean(sandbox), hidden, sandbox: sandbox && { ...sandbox, tools } };
  const pythonPath = virtualEnvs.length > 0 ? [] : await findEditableFolders(worktree.origin, machine);
  const copies = found.filter(({ path, isSmall }) => !isSmall && copied.includes(path)).map(({ path }) => path);
  return { overlays, copies, virtualEnvs, pythonPath };
}

async function holdsSecretFile(top: string, folder: string): Promise<boolean> {
  const { files, locked } = await scanFolder(join(top, folder), new Set());
  return (
    locked.length > 0 ||
    files.some(({ path }) => isSecretFile(top, Buffer.from(relative(top, path)).toString('latin1')))
  );
}

/** By the devices of the source and of the data folder. */
const overlaySupport = new Map<string, Promise<boolean>>();

async function isOverlayPossible(source: string, attempt: string): Promise<boolean> {
  const [{ uid, gid, dev }, data] = await Promise.all([stat(source), stat(attempt)]);
  // The sandbox knows only our own user and group, and an overlay cannot copy up a file of another.
  if (uid !== process.getuid?.() || gid !== process.getgid?.()) return false;
  const key = `${dev} ${data.dev}`;
  if (!overlaySupport.has(key)) overlaySupport.set(key, canOverlay(source, attempt));
  const isPossible = await overlaySupport.get(key);
  // The cause may pass, and asking again costs little beside a copy.
  if (!isPossible) overlaySupport.delete(key);
  return isPossible === true;
}

/** In a sandbox, since a command that works in the source could swap in a link while it is copied. */
async function copyAll(pairs: string[][], options: Parameters<typeof localMachine>[0], signal?: AbortSignal) {
  if (pairs.length === 0) return;
  await writeFile(
    join(options.root, 'pairs'),
    pairs
      .flat()
      .map((path) => `${path}\0`)
      .join(''),
  );
  const machine = localMachine(options);
  const command = `xargs -0 -n 2 ${COPY} < pairs`;
  const { output, outcome } = await runCommand(machine, { command, timeoutMs: COPY_TIMEOUT_MS, signal }).finally(() =>
    machine.close(),
  );
  if (outcome.status === 'exited' && outcome.exitCode === 0) return;
  throw new WorktreeError(
    `Its dependencies could not be copied: ${output.slice(-500).trim() || outcome.status}. To go without them, set worktrees.dependencies to false.`,
  );
}

/** They stay out of commits, diffs and snapshots even if the base does not ignore them. */
async function exclude(worktree: Worktree, paths: string[]): Promise<void> {
  if (paths.length === 0) return;
  const patterns = paths.map(excludePatternFor).join('');
  await appendFile(pathsOf(worktree).exclude, patterns);
  await appendFile(join(worktree.path, '.git/info/exclude'), patterns);
}
