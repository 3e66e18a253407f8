// Copy-on-write views of a source checkout's dependencies and of the operator's package caches.
import { chmodSync, closeSync, existsSync, lstatSync, mkdirSync, mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { AccessPolicy } from './access-policy.ts';
import { probeSandbox } from './bubblewrap.ts';
import { openDescriptorRef } from './file-ref.ts';
import { changesIn, type Layers } from './layers.ts';
import { FIRST_SOURCE_FD, type OverlayMounts, SharedNamespaces, TEMP_MOUNT } from './namespaces.ts';
import { resolveSymlinks } from './paths.ts';
import type { PackageCache } from './toolchains/package-caches.ts';

/**
 * Where the shared namespaces have them. Those hold the host's own programs, so nothing is mounted there at a path
 * that a command could turn into a link.
 */
const PRIVATE = join(TEMP_MOUNT, 'overlays');

/** The overlays of one sandbox. Without `layers`, what is written to them is temporary. */
export class Overlays {
  /** Each dependency folder's path in the checkout, and in the shared namespaces. */
  readonly dependencies: { path: string; mountedAt: string }[] = [];
  readonly #layers: string | undefined;
  readonly #mounts: OverlayMounts = { descriptors: [], before: [], args: [] };
  /** An overlay empties its work folder when it is mounted, so two sandboxes must not share one. */
  #scratch: string | undefined;
  readonly #workFolders: string[] = [];

  /** `create` makes the namespaces that have them. */
  static async mount(
    { policy, layers, caches, home }: { policy: AccessPolicy; layers?: Layers; caches: PackageCache[]; home: string },
    create: (mounts: OverlayMounts) => Promise<SharedNamespaces>,
  ): Promise<{ overlays: Overlays; namespaces: SharedNamespaces }> {
    const attempt = async (readOnly: boolean) => {
      const overlays = new Overlays(layers?.folder);
      try {
        if (layers) overlays.#addDependencies(policy.root, layers);
        overlays.addCaches(caches, home, { readOnly });
        return { overlays, namespaces: await create(overlays.mounts) };
      } catch (error) {
        await overlays.release();
        throw error;
      }
    };
    return attempt(false).catch((error) =>
      caches.some(({ source }) => source) ? attempt(true) : Promise.reject(error),
    );
  }

  constructor(layers: string | undefined) {
    this.#layers = layers;
  }

  /** Passes over a folder that the source no longer has. */
  #addDependencies(root: string, { folder, dependencies }: Layers): void {
    for (const [index, { path, source }] of dependencies.overlays.entries()) {
      const mountedAt = join(PRIVATE, `view-${index}`);
      const lower = this.#pin(source);
      if (!lower) continue;
      this.#overlay(lower, changesIn(folder, index), mountedAt);
      this.dependencies.push({ path: join(root, path), mountedAt });
    }
  }

  /** Where overlays cannot be mounted, the operator's caches are `readOnly`, which is enough for an offline build. */
  addCaches(caches: PackageCache[], home: string, { readOnly }: { readOnly: boolean }): void {
    for (const { path, source } of caches) {
      const target = join(home, path);
      const changes = join('caches', path.replaceAll('/', '_'));
      if (source && readOnly) this.#mounts.args.push('--ro-bind', source, target);
      else if (source) this.#overlay(source, this.#makeFolder(join(this.#layers ?? PRIVATE, changes)), target);
      else if (this.#layers) this.#mounts.args.push('--bind', this.#makeFolder(join(this.#layers, changes)), target);
    }
  }

  get mounts(): OverlayMounts {
    return this.#mounts;
  }

  /** One command's mounts. A folder that a command has moved, or replaced with something else, is left as it is. */
  bindings(): string[] {
    const isFree = (path: string) =>
      resolveSymlinks(path) === path &&
      (lstatSync(existsSync(path) ? path : dirname(path), { throwIfNoEntry: false })?.isDirectory() ?? false);
    return this.dependencies.flatMap(({ path, mountedAt }) => (isFree(path) ? ['--bind', mountedAt, path] : []));
  }

  /** Call it once they are unmounted, or could not be mounted. */
  async release(): Promise<void> {
    for (const fd of this.#mounts.descriptors.splice(0)) closeSync(fd);
    if (!this.#scratch) return;
    try {
      // The kernel leaves a folder here that nobody may enter.
      for (const folder of this.#workFolders)
        if (existsSync(join(folder, 'work'))) chmodSync(join(folder, 'work'), 0o700);
      await rm(this.#scratch, { recursive: true, force: true });
    } catch {
      // It goes with the worktree.
    }
  }

  /** By descriptor, or a command that works in the source could swap in a link and have its target mounted. */
  #pin(source: string): string | undefined {
    if (!existsSync(source)) return undefined;
    const { fd, realPath, stats, release } = openDescriptorRef(source);
    if (realPath !== source || !stats.isDirectory()) return void release();
    const index = this.#mounts.descriptors.push(fd) - 1;
    const pinned = join(PRIVATE, `source-${index}`);
    this.#mounts.before.push('--ro-bind-fd', `${FIRST_SOURCE_FD + index}`, pinned);
    return pinned;
  }

  #overlay(lower: string, upper: string, target: string): void {
    if (this.#layers) this.#scratch ??= mkdtempSync(join(this.#layers, 'work-'));
    const work = this.#makeFolder(join(this.#scratch ?? PRIVATE, `work-${this.#workFolders.length}`));
    this.#workFolders.push(work);
    this.#mounts.args.push('--overlay-src', lower, '--overlay', upper, work, target);
  }

  #makeFolder(path: string): string {
    if (this.#layers) mkdirSync(path, { recursive: true });
    else this.#mounts.before.push('--dir', path);
    return path;
  }
}

/** Whether this process can lay changes, kept in the empty folder `scratch`, over `source`. */
export async function canOverlay(source: string, scratch: string): Promise<boolean> {
  const probe = await probeSandbox();
  if (probe.problem !== undefined) return false;
  const overlays = new Overlays(scratch);
  try {
    overlays.addCaches([{ path: 'probe', source }], PRIVATE, { readOnly: false });
    const options = { hostNetwork: true, tempBytes: 4096, overlays: overlays.mounts };
    await (await SharedNamespaces.create(probe, options)).close();
    return true;
  } catch {
    return false;
  } finally {
    await overlays.release();
  }
}
