// Limits where there is no cgroup. No rlimit can limit memory: each is for one process, and counts address space,
// of which runtimes and sanitizers reserve far more than they use. So what is really in use is measured.
import { release } from 'node:os';
import { type LimitedCommand, type Limiter, type Limits, limitMessage } from './limits.ts';
import { descendantsOf, field, readOrEmpty } from './proc.ts';

/** A process fills a few hundred megabytes in this time. Most commands have ended by then, and are never measured. */
const INTERVAL_MS = 250;
/** Many processes take long to measure, so they are measured less often: for this share of our time, or once a second. */
const TIME_SHARE = 1 / 50;
const MAX_INTERVAL_MS = 1000;
/** Before this, RLIMIT_NPROC counted all of the user's processes, not those of one user namespace. */
const hasNamespacedRlimits = () => release().localeCompare('5.14', 'en', { numeric: true }) >= 0;

interface Usage {
  command: LimitedCommand;
  pids: number[];
  threads: number;
  memoryKb: number;
}

function measure(command: LimitedCommand, maxThreads: number): Usage {
  const usage: Usage = { command, pids: [], threads: 0, memoryKb: 0 };
  for (const pid of descendantsOf(command.pid)) {
    const status = readOrEmpty(`/proc/${pid}/status`);
    usage.pids.push(pid);
    usage.threads += field(status, 'Threads');
    usage.memoryKb += field(status, 'RssAnon') + field(status, 'RssShmem') + field(status, 'VmSwap');
    if (usage.threads > maxThreads) break;
  }
  return usage;
}

/** Counts once what forked processes share. It is slow, so it only confirms that the limit is passed. */
function proportionalKb(pid: number): number {
  const rollup = readOrEmpty(`/proc/${pid}/smaps_rollup`);
  return field(rollup, 'Pss') - field(rollup, 'Pss_File') + field(rollup, 'SwapPss');
}

const sum = (numbers: number[]) => numbers.reduce((total, each) => total + each, 0);

/** The command that uses the most, if together they use more than `limit`. */
function culprit(usages: Usage[], limit: number, amountOf: (usage: Usage) => number): LimitedCommand | undefined {
  const amounts = usages.map(amountOf);
  return sum(amounts) > limit ? usages[amounts.indexOf(Math.max(...amounts))]?.command : undefined;
}

export class UsageMonitor implements Limiter {
  readonly prelude: string;
  readonly #limits: Limits;
  readonly #commands = new Set<LimitedCommand>();
  #timer: NodeJS.Timeout | undefined;

  constructor(limits: Limits) {
    this.#limits = limits;
    // Stops a fork bomb between two measurements, unless the user is root. It lies above the limit, so that the
    // measurement sees the excess and the model is told. The option is -u in bash and -p in dash.
    const hardLimit = 2 * limits.processes;
    this.prelude = hasNamespacedRlimits() ? `{ ulimit -u ${hardLimit} || ulimit -p ${hardLimit}; } 2>/dev/null` : '';
  }

  watch(command: LimitedCommand): () => void {
    this.#commands.add(command);
    if (!this.#timer) this.#schedule(INTERVAL_MS);
    return () => void this.#commands.delete(command);
  }

  async close(): Promise<void> {
    clearTimeout(this.#timer);
  }

  #schedule(delayMs: number): void {
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      if (this.#commands.size === 0) return;
      const startedAt = performance.now();
      this.#enforce();
      this.#schedule(Math.min(Math.max(INTERVAL_MS, (performance.now() - startedAt) / TIME_SHARE), MAX_INTERVAL_MS));
    }, delayMs).unref();
  }

  #enforce(): void {
    const { processes, memoryMb } = this.#limits;
    const usages = [...this.#commands].map((command) => measure(command, processes));
    const overProcesses = culprit(usages, processes, ({ threads }) => threads);
    const command =
      overProcesses ??
      (culprit(usages, memoryMb * 1024, ({ memoryKb }) => memoryKb) &&
        culprit(usages, memoryMb * 1024, ({ pids }) => sum(pids.map(proportionalKb))));
    if (!command) return;
    // While it dies, what it holds must not be blamed on another.
    this.#commands.delete(command);
    command.note(limitMessage(this.#limits, overProcesses ? 'processes' : 'memoryMb'));
    command.kill();
  }
}
