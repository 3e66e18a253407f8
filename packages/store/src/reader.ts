import { coalesce, type Pending } from '@brood/shared';
import type { Redis } from 'ioredis';
import type { Logger } from 'pino';
import type { RollbackDetector } from './rollback-detector.ts';
import { loadScript } from './script.ts';

/** Keeps one script call to a few milliseconds of Redis's time. */
const MAX_READS_PER_CALL = 2000;

export type Read = <Reply>(...command: (string | number)[]) => Promise<Reply>;

/** Reads a value that is stored as JSON, if it is there. */
export async function readJson<T>(read: Read, ...command: string[]): Promise<T | undefined> {
  const json = await read<string | null>(...command);
  return json === null ? undefined : JSON.parse(json);
}

export async function readJsonList<T>(read: Read, ...command: (string | number)[]): Promise<T[]> {
  return (await read<string[]>(...command)).map((json) => JSON.parse(json));
}

/** Reads asked for in one turn of the event loop share a round trip. */
export function createReader(redis: Redis, log: Logger, rollbacks: RollbackDetector): Read {
  const script = loadScript(redis, log, ['read']);
  const enqueue = coalesce<Pending<never> & { command: (string | number)[] }>((reads) => {
    const args: (string | number)[] = [];
    for (const { command } of reads) args.push(command.length, ...command);
    script(args).then(
      (replies) => {
        rollbacks.noteRead((replies as (string | null)[]).at(-1) ?? null);
        for (const [index, { resolve }] of reads.entries()) resolve((replies as never[])[index] as never);
      },
      (error) => {
        for (const { reject } of reads) reject(error);
      },
    );
  }, MAX_READS_PER_CALL);
  return (...command) => new Promise((resolve, reject) => enqueue({ command, resolve, reject }));
}
