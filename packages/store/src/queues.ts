// BullMQ queues: those between the services, and the public ones.

import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs, logLimiter, PassOn, SPAWN_QUEUE, sizeOf } from '@brood/shared';
import { DelayedError, FlowProducer, type Job, type Processor, Queue, Worker, type WorkerOptions } from 'bullmq';
import type { Redis } from 'ioredis';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { AGENDAS, globalKeys } from './keys.ts';
import { heapShare } from './memory.ts';
import { workerBackend } from './queue-backend.ts';

/** Producers choose their result queues' names, so only the recent ones are kept open. */
const MAX_OPEN_PUBLIC_QUEUES = 256;
const RETRY_DELAY_MS = 250;
const JOB_RETRY = { minDelayMs: 100, maxDelayMs: 5000 };
/** A public queue's worker that holds this much takes no more jobs. */
const MAX_ACTIVE_BYTES = heapShare(1 / 64);
export const REQUEST_QUEUE = 'spawn-admission-requests';
export const SCHEDULE_QUEUE = 'spawn-admission-schedules';

/** How long a public job is put off when no process has what it needs. It holds no place meanwhile. */
const POSTPONE_MS = 2000;

/** A job of ours is only a signal, so it leaves nothing behind. */
const DISPOSABLE = { removeOnComplete: true, removeOnFail: true };
const INTERNAL_QUEUE = {
  prefix: globalKeys.internalQueues,
  defaultJobOptions: DISPOSABLE,
  streams: { events: { maxLen: 100 } },
};

/** A dead worker's jobs are taken back soon, and as often as it takes. */
const QUICK_RECOVERY = { lockDuration: 3000, stalledInterval: 1000, maxStalledCount: Number.MAX_SAFE_INTEGER };

export class Queues {
  /** Options for all that BullMQ makes. The prefix is that of the public queues. */
  readonly #base: { connection: Redis; prefix: string; skipVersionCheck: true };
  readonly #log: Logger;
  readonly #mayLog = logLimiter();
  readonly #internal = new Map<string, Queue>();
  readonly #public = new LRUCache<string, Queue>({
    max: MAX_OPEN_PUBLIC_QUEUES,
    memoMethod: (name) => this.#openPublic(name),
    dispose: (queue) => void queue.close(),
  });
  #flows: FlowProducer | undefined;

  constructor(redis: Redis, log: Logger, publicPrefix: string) {
    this.#base = { connection: redis, prefix: publicPrefix, skipVersionCheck: true };
    this.#log = log;
  }

  internal(name: string): Queue {
    const queue = this.#internal.get(name) ?? this.#quiet(new Queue(name, { ...this.#base, ...INTERNAL_QUEUE }));
    this.#internal.set(name, queue);
    return queue;
  }

  /** A queue of someone else's, whose settings are left as they made them. */
  public(name: string): Queue {
    return this.#public.memo(name);
  }

  /**
   * Adds a job to someone else's queue, and to `answers` a job of the same id that becomes ready when the first has
   * ended. BullMQ keeps the outcome with that one, however soon the first is removed.
   */
  async addAwaited(
    answers: string,
    { queue, id, name, data }: { queue: string; id: string; name: string; data: object },
  ): Promise<void> {
    this.#flows ??= this.#quiet(new FlowProducer(this.#base));
    const call = { queueName: queue, name, data, opts: { jobId: id, ...DISPOSABLE, ignoreDependencyOnFailure: true } };
    await this.#flows.add({ queueName: answers, name: 'answer', opts: { jobId: id, ...DISPOSABLE }, children: [call] });
  }

  /** The queues that Brood works on. */
  own(): Queue[] {
    // The public ones are closed when they fall out of use, which this one must not be.
    return [
      this.#openPublic(SPAWN_QUEUE),
      ...[REQUEST_QUEUE, SCHEDULE_QUEUE, ...AGENDAS].map((name) => this.internal(name)),
    ];
  }

  workInternal<Data>(name: string, processor: Processor<Data>, concurrency: number): Worker<Data> {
    return this.#work(name, processor, { prefix: globalKeys.internalQueues, concurrency });
  }

  /**
   * Works a public queue whose jobs are safe to take twice, until the returned function is called. A job with default
   * options has one attempt, so an error of ours must not end it: `answer` is tried until it succeeds.
   * If it throws `PassOn`, the job is put off.
   */
  workPublic<Data>(
    name: string,
    answer: (job: Job<Data>) => Promise<unknown>,
    options: Partial<WorkerOptions>,
  ): () => Promise<void> {
    let stopped = false;
    const persist = async (job: Job<Data>) => {
      for (let attempt = 0; !stopped; attempt++) {
        try {
          return await answer(job);
        } catch (err) {
          if (err instanceof PassOn) return err;
          const counts = this.#mayLog(name, performance.now());
          if (counts)
            this.#log.error({ err, queue: name, jobId: job.id, ...counts }, 'a job failed, and will be tried again');
          await sleep(backoffMs(attempt, JOB_RETRY));
        }
      }
      // Left unanswered, the job stalls and goes to another replica.
      return new Promise(() => {});
    };
    const processor = async (job: Job<Data>, token?: string) => {
      const value = await persist(job).finally(() => hold(job, -1));
      if (!(value instanceof PassOn)) return value;
      await job.moveToDelayed(Date.now() + POSTPONE_MS, token);
      throw new DelayedError();
    };
    const worker = this.#work(name, processor, { ...QUICK_RECOVERY, ...options });
    let bytes = 0;
    const hold = ({ data }: Job<Data>, sign: number) => {
      bytes += sign * sizeOf(data);
      worker.concurrency = bytes < MAX_ACTIVE_BYTES ? (options.concurrency ?? 1) : 1;
    };
    worker.on('active', (job) => hold(job, 1));
    return () => {
      stopped = true;
      return worker.close(true);
    };
  }

  #work<Data>(name: string, processor: Processor<Data>, options: Partial<WorkerOptions>): Worker<Data> {
    const isPublic = options.prefix !== globalKeys.internalQueues;
    const backend = workerBackend(this.#log, () => worker.closing !== undefined, { isPublic });
    const settings = { ...this.#base, runRetryDelay: RETRY_DELAY_MS, ...options };
    const worker: Worker<Data> = new Worker(name, processor, settings, backend);
    return this.#quiet(worker);
  }

  async close(): Promise<void> {
    this.#public.clear();
    await this.#flows?.close();
    await Promise.all([...this.#internal.values()].map((queue) => queue.close()));
  }

  #openPublic(name: string): Queue {
    return this.#quiet(new Queue(name, { ...this.#base, skipMetasUpdate: true }));
  }

  /** The connection reports an outage once; every queue on it would say so again. */
  #quiet<T extends { on(event: 'error', listener: (error: Error) => void): unknown }>(emitter: T): T {
    emitter.on('error', (error) => this.#log.debug({ err: error }, 'queue error'));
    return emitter;
  }
}
