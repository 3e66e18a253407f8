// Limits that the kernel enforces, where this process has been given a cgroup v2 subtree.

import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, rmdirSync, statSync, writeFileSync } from 'node:fs';
import { rmdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { shellQuoted } from '@brood/shared';
import { errorCode } from '../paths.ts';
import { type LimitedCommand, type Limiter, type Limits, limitMessage, MB } from './limits.ts';
import { descendantsOf, field, readOrEmpty } from './proc.ts';

const MOUNT = '/sys/fs/cgroup';
/** A cgroup that limits its children can hold no process itself, so Brood's own move to this child. */
const OWN_LEAF = 'brood-services';
/** Killed processes leave their cgroup a moment after their supervisor has. */
const REMOVE_ATTEMPTS = 50;
const REMOVE_PAUSE_MS = 20;

/** The counter that rises when each limit is hit. */
const EVENTS = [
  { limit: 'memoryMb', file: 'memory.events', key: 'oom_kill' },
  { limit: 'processes', file: 'pids.events', key: 'max' },
] as const;

const words = (path: string): string[] => readFileSync(path, 'utf8').match(/\S+/g) ?? [];

let subtree: { folder: string | undefined } | undefined;

/** The cgroup under which sandboxes get theirs. One that holds other programs, such as a terminal's, is not ours. */
function claimSubtree(): string | undefined {
  const own = /^0::(.+)/m.exec(readFileSync('/proc/self/cgroup', 'utf8'))?.[1];
  if (!own) return undefined;
  const folder = join(MOUNT, own);
  // A cgroup is delegated by a change of owner. Root owns all the others too, which are the service manager's to arrange.
  const { uid } = statSync(folder);
  if (uid === 0 || uid !== process.getuid?.()) return undefined;
  const controllers = words(join(folder, 'cgroup.controllers'));
  if (!controllers.includes('memory') || !controllers.includes('pids')) return undefined;
  // The Brood process that started this one has claimed it.
  if (basename(folder) === OWN_LEAF) return dirname(folder);

  const members = words(join(folder, 'cgroup.procs')).map(Number);
  const ours = [process.pid, ...descendantsOf(process.pid)];
  if (!members.every((pid) => ours.includes(pid))) return undefined;
  mkdirSync(join(folder, OWN_LEAF), { recursive: true });
  for (const pid of members) writeFileSync(join(folder, OWN_LEAF, 'cgroup.procs'), `${pid}`);
  writeFileSync(join(folder, 'cgroup.subtree_control'), '+memory +pids');
  return folder;
}

export class CgroupLimiter implements Limiter {
  readonly prelude: string;
  readonly #folder: string;
  readonly #limits: Limits;

  /** Undefined where the host delegates no cgroup. */
  static create(limits: Limits): CgroupLimiter | undefined {
    try {
      if (!subtree) {
        subtree = { folder: undefined };
        subtree.folder = claimSubtree();
      }
      return subtree.folder ? new CgroupLimiter(join(subtree.folder, `sandbox-${randomUUID()}`), limits) : undefined;
    } catch {
      return undefined;
    }
  }

  private constructor(folder: string, limits: Limits) {
    this.#folder = folder;
    this.#limits = limits;
    this.prelude = `echo 0 >${shellQuoted(join(folder, 'cgroup.procs'))} || exit 126`;
    mkdirSync(folder);
    try {
      writeFileSync(join(folder, 'memory.max'), `${limits.memoryMb * MB}`);
      writeFileSync(join(folder, 'pids.max'), `${limits.processes}`);
      const swap = join(folder, 'memory.swap.max');
      if (existsSync(swap)) writeFileSync(swap, '0');
    } catch (error) {
      rmdirSync(folder);
      throw error;
    }
  }

  watch(command: LimitedCommand): () => void {
    const before = this.#counts();
    return () => {
      const after = this.#counts();
      for (const [index, { limit }] of EVENTS.entries()) {
        if (Number(after[index]) > Number(before[index])) command.note(limitMessage(this.#limits, limit));
      }
    };
  }

  async close(): Promise<void> {
    for (let attempt = 0; attempt < REMOVE_ATTEMPTS; attempt++) {
      if ((await rmdir(this.#folder).catch(errorCode)) !== 'EBUSY') return;
      await sleep(REMOVE_PAUSE_MS);
    }
  }

  #counts(): number[] {
    return EVENTS.map(({ file, key }) => field(readOrEmpty(join(this.#folder, file)), key));
  }
}
