import type { Launch } from '../process.ts';
import type { DiskQuota } from './disk-quota.ts';

/** Without room, a command can write to no file, but can still delete some. With it, no one file can outgrow the quota. */
export function withQuota(launch: Launch, quota: DiskQuota, hasRoom: boolean): Launch {
  return {
    ...launch,
    argv: ['prlimit', `--fsize=${hasRoom ? quota.maxBytes : 0}`, '--', ...launch.argv],
    watch(pid, kill) {
      const watcher = launch.watch?.(pid, kill);
      let isFull = !hasRoom;
      const unwatch = quota.watch(() => {
        isFull = true;
        kill();
      });
      return {
        end() {
          unwatch();
          watcher?.end();
        },
        takeNotes(output, hasFailed) {
          const notes = watcher?.takeNotes(output, hasFailed) ?? [];
          if (isFull || /file size limit exceeded|file too large/i.test(output)) notes.push(quota.message);
          isFull = false;
          return notes;
        },
      };
    },
  };
}
