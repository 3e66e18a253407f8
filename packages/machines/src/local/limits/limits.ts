import { totalmem } from 'node:os';
import type { SandboxLimits } from '@brood/shared';

export const MB = 1024 ** 2;

export type Limits = Required<SandboxLimits>;
export type LimitName = keyof Limits;

/** A command that has started, as its limits see it. */
export interface LimitedCommand {
  /** Of its supervisor, from which all its processes descend. */
  pid: number;
  kill(): void;
  /** Tells the model, after the command's output. */
  note(message: string): void;
}

/** Keeps the commands of one sandbox within its limits on memory and processes. */
export interface Limiter {
  /** Shell text to run in the process that becomes a command. */
  readonly prelude: string;
  /** Returns what to call when the command has ended. */
  watch(command: LimitedCommand): () => void;
  close(): Promise<void>;
}

export function resolveLimits(given: SandboxLimits = {}): Limits {
  // A container's limit, if there is one.
  const hostMb = Math.min(totalmem(), process.constrainedMemory() || Infinity) / MB;
  return {
    // Room for a large build, while Brood and Redis keep the other half.
    memoryMb: given.memoryMb ?? Math.floor(hostMb / 2),
    // Threads count, and a browser or a JVM has hundreds.
    processes: given.processes ?? 4096,
    // Temporary files are memory too. This is room for a package cache and a compiler's files.
    tempMb: given.tempMb ?? Math.floor(Math.min(4096, hostMb / 4)),
  };
}

export function limitMessage(limits: Limits, name: LimitName): string {
  const message = {
    memoryMb: `A process was killed: this turn's commands may use ${limits.memoryMb} MB of memory together`,
    processes: `Too many processes: this turn's commands may have ${limits.processes} processes and threads together`,
    tempMb: `Temporary space is limited: /tmp, /dev/shm and HOME may hold ${limits.tempMb} MB together`,
  }[name];
  return `${message}. Use less, or ask an operator to raise sandbox.limits.${name}.`;
}
