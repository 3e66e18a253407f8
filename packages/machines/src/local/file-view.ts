// How file operations find a path: on the host, or as a sandbox with overlays shows it.
import { lstatSync, readFileSync, readlinkSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { type FileRef, openRef } from './file-ref.ts';
import { isWithin, MAX_LINKS, resolveSymlinks } from './paths.ts';

export interface FileView {
  /** Where an absolute path leads, whether or not anything is there. */
  resolve(path: string): string;
  open(path: string): FileRef;
}

export const HOST_VIEW: FileView = { resolve: resolveSymlinks, open: openRef };

const mountIdOf = ({ stablePath }: FileRef): string | undefined =>
  /^mnt_id:\s*(\d+)/m.exec(readFileSync(stablePath.replace('/fd/', '/fdinfo/'), 'utf8'))?.[1];

/** Commands see at `path` what is mounted at `mountedAt` in the namespace whose root is `root`. */
export function viewWithMounts(root: string, given: { path: string; mountedAt: string }[]): FileView {
  const mounts = given.map((mount) => {
    const ref = openRef(join(root, mount.mountedAt));
    try {
      return { ...mount, id: mountIdOf(ref) };
    } finally {
      ref.release();
    }
  });
  const mountOver = (path: string) => mounts.find((mount) => isWithin(mount.path, path));
  function locate(path: string): string {
    const mount = mountOver(path);
    return mount ? join(root, mount.mountedAt, relative(mount.path, path)) : path;
  }

  /** The kernel would follow a link from where the mount really is, so links are followed here. */
  function follow(path: string, links = { left: MAX_LINKS }): string {
    if (path === '/') return path;
    const entry = join(follow(dirname(path), links), basename(path));
    try {
      if (lstatSync(locate(entry)).isSymbolicLink() && links.left-- > 0) {
        return follow(resolve(dirname(entry), readlinkSync(locate(entry))), links);
      }
    } catch {
      // Opening it reports the cause.
    }
    return entry;
  }

  return {
    resolve: (path) => follow(path),
    open(path) {
      const ref = openRef(locate(follow(path)));
      const mount = mounts.find(({ mountedAt }) => isWithin(mountedAt, ref.realPath));
      // Other sandboxes have mounts at the same path, and a link that was swapped in just now could lead to one.
      const isOwn = mount && mountIdOf(ref) === mount.id;
      return isOwn ? { ...ref, realPath: join(mount.path, relative(mount.mountedAt, ref.realPath)) } : ref;
    },
  };
}
