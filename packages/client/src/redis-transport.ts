// Brood with only a producer's rights: jobs go on `brood-spawn`, and each run's deliveries come back on a queue of its
// own. That queue is named after the idempotency key and is read without being consumed, so that whoever repeats the
// request, in whatever process, finds the same result.
import { createHash, randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type {
  ApprovalView,
  ErasureReceipt,
  ErasureView,
  Refusal,
  RetryReceipt,
  RunView,
  ScheduleView,
  SpawnReceipt,
  WithdrawReceipt,
} from '@brood/shared';
import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { BroodError, RefusedError } from './errors.ts';
import { requestJson } from './json.ts';
import { anySignal, pause } from './retry.ts';
import { type ErasureRequest, runEvent, type Tracker, type Transport } from './transport.ts';
import type { ForGuest, SendReceipt } from './types.ts';

const SPAWN_QUEUE = 'brood-spawn';
const RESULT_QUEUE_PREFIX = 'brood-result-';
const RECONNECT_MS = 250;
/** The poll interval is a tenth of the time waited so far, within these bounds. One connection serves all runs. */
const POLL_MS = { min: 2, max: 1000 };
/** How long a result stays once it has been read. Under a caller's key, as long as Brood remembers keys by default. */
const KEEP_MS = { callersKey: 7 * 24 * 3600_000, ownKey: 10 * 60_000 };
/** A refusal is delivered too, soon after its receipt. It is awaited only so that it can be deleted. */
const REFUSAL_DELIVERY_MS = 1000;
/** However short `retryForMs` is, a working Brood gets this long to answer. */
const MIN_ANSWER_MS = 30_000;

type RunDelivery = RunView & { type: 'completed' | 'paused' | 'refused' };
type Delivery = RunDelivery | (ApprovalView & { type: 'approval' });

/** A request for approval may come from any run below it. */
const concerns = (delivery: Delivery, runId: string | undefined): boolean =>
  delivery.type === 'approval' ? delivery.chain.some((link) => link.runId === runId) : delivery.runId === runId;

const isLast = ({ type }: Delivery): boolean => type !== 'paused' && type !== 'approval';

const shortHash = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, 32);

/** BullMQ knows a job by its id alone, so the guest that a request is for becomes part of its key. */
function guestIn({ principal, spawn }: ForGuest & { spawn?: ForGuest }): string[] {
  const named = principal ?? spawn?.principal;
  return named ? [String(named)] : [];
}

export class RedisTransport implements Transport {
  readonly #url: string;
  readonly #retryForMs: number;
  readonly #closing = new AbortController();
  #redis: Redis | undefined;
  #lastError: Error | undefined;

  constructor(url: string, retryForMs: number) {
    this.#url = url;
    this.#retryForMs = retryForMs;
  }

  async spawn(body: Record<string, unknown>, callersKey?: string) {
    const key = callersKey || randomUUID();
    const queue = `${RESULT_QUEUE_PREFIX}${[...guestIn(body), key].map(shortHash).join('-')}`;
    const usesResultQueue = !body.deliverTo && body.expectsCompletionMessage !== false;
    const keepMs = callersKey ? KEEP_MS.callersKey : KEEP_MS.ownKey;

    const receipt = await this.#request<SpawnReceipt>(
      'spawn',
      usesResultQueue ? { ...body, deliverTo: { queue } } : body,
      key,
    ).catch(async (error) => {
      if (usesResultQueue && error instanceof RefusedError) {
        const refusals = this.#deliveries(queue, undefined, keepMs, AbortSignal.timeout(REFUSAL_DELIVERY_MS));
        await refusals.next().catch(() => {});
        await refusals.return(undefined);
      }
      throw error;
    });

    const { runId, childSessionKey: sessionKey } = receipt;
    return { receipt, tracker: this.#tracker(runId, sessionKey, usesResultQueue ? queue : undefined, keepMs) };
  }

  /** Its result comes on the queue of its first attempt. */
  async retry(retryOf: string, body: object) {
    const receipt = await this.#request<RetryReceipt>('retry', { ...body, runId: retryOf }, randomUUID());
    const { runId, sessionKey, deliverTo: to } = receipt;
    const queue = to && 'queue' in to && to.queue.startsWith(RESULT_QUEUE_PREFIX) ? to.queue : undefined;
    return { receipt, tracker: this.#tracker(runId, sessionKey, queue, KEEP_MS.callersKey) };
  }

  #tracker(runId: string, sessionKey: string, queue: string | undefined, keepMs: number): Tracker {
    const deliveries = (signal?: AbortSignal) => {
      if (queue) return this.#deliveries(queue, runId, keepMs, signal);
      throw new BroodError(
        'unsupported',
        'Over Redis, a run cannot be followed if its result goes elsewhere or nowhere.',
      );
    };
    async function ended(signal?: AbortSignal): Promise<RunView> {
      let last: Delivery | undefined;
      for await (last of deliveries(signal));
      return last as RunView;
    }
    async function* events(signal?: AbortSignal) {
      for await (const delivery of deliveries(signal)) {
        const { type, sessionKey, runId } = delivery;
        yield type === 'approval' ? { type, sessionKey, runId, approval: delivery } : runEvent(delivery);
      }
    }
    return { runId, sessionKey, ended, events };
  }

  send(sessionKey: string, body: object, key?: string): Promise<SendReceipt> {
    return this.#request('send', { ...body, sessionKey }, key || randomUUID());
  }

  withdraw(sessionKey: string, messageId: string, { principal }: ForGuest): Promise<WithdrawReceipt> {
    return this.#request('withdraw', { sessionKey, messageId, principal }, randomUUID());
  }

  cancel(runId: string): Promise<RunView> {
    return this.#request('cancel', { runId }, randomUUID());
  }

  decide(approvalId: string, body: object, key?: string): Promise<ApprovalView> {
    return this.#request('decide', { ...body, approvalId }, key || randomUUID());
  }

  createSchedule(body: object, key?: string): Promise<ScheduleView> {
    return this.#request('schedule', body, key || randomUUID());
  }

  updateSchedule(scheduleId: string, body: object): Promise<ScheduleView> {
    return this.#request('updateSchedule', { ...body, scheduleId }, randomUUID());
  }

  erase({ job: [name, data], options }: ErasureRequest): Promise<ErasureReceipt> {
    return this.#request(name, { ...data, ...options }, randomUUID());
  }

  erasure(erasureId: string): Promise<ErasureView> {
    return this.#request('erasure', { erasureId }, randomUUID());
  }

  deleteSchedule(scheduleId: string, { principal }: ForGuest): Promise<unknown> {
    return this.#request('deleteSchedule', { scheduleId, principal }, randomUUID());
  }

  close(): void {
    this.#closing.abort(new BroodError('closed', 'The client has been closed.'));
    this.#redis?.disconnect();
  }

  /** Adds a job, and returns Brood's answer to it. */
  async #request<Answer>(name: string, body: object, key: string): Promise<Answer> {
    // BullMQ takes no integer or colon in an id, and one such as "meta" would land on a key of the queue's own.
    const jobId = `key-${[...guestIn(body), key].map(encodeURIComponent).join('@')}`;
    const data = JSON.parse(requestJson(body));
    const queue = this.#open(SPAWN_QUEUE);
    try {
      for await (const waitedMs of this.#polls()) {
        const state = waitedMs === 0 ? 'unknown' : await queue.getJobState(jobId);
        // Also when the job was removed before we saw its answer, which Brood then gives again.
        if (state === 'unknown') await queue.add(name, data, { jobId });
        const job = state === 'completed' ? await queue.getJob(jobId) : undefined;
        if (job) return answerOf(job, name, data);
        if (waitedMs > Math.max(this.#retryForMs, MIN_ANSWER_MS)) break;
      }
    } catch (error) {
      throw this.#toBroodError(error);
    } finally {
      await queue.close();
    }
    throw new BroodError('unreachable', `No Brood has taken the job ${jobId}. It stays queued, and one may yet.`);
  }

  /** A run's deliveries, oldest first, up to the last. Without a run, those of refusals. */
  async *#deliveries(
    name: string,
    runId: string | undefined,
    keepMs: number,
    signal?: AbortSignal,
  ): AsyncGenerator<Delivery> {
    const queue = this.#open(name);
    try {
      let seen = 0;
      for await (const _ of this.#polls(signal)) {
        const jobs = await queue.getJobs(['wait'], 0, -1, true);
        const own = jobs.map((job): Delivery => job.data).filter((delivery) => concerns(delivery, runId));
        const last = own.find(isLast);
        if (last) {
          const keys = [...Object.values(queue.keys), ...jobs.map(({ id = '' }) => queue.toKey(id))];
          await Promise.all(keys.map((key) => this.#connection().pexpire(key, keepMs)));
        }
        yield* own.filter((delivery) => !isLast(delivery)).slice(seen);
        seen = own.length;
        if (last) return yield last;
      }
    } catch (error) {
      signal?.throwIfAborted();
      throw this.#toBroodError(error);
    } finally {
      await queue.close();
    }
  }

  /** Yields the time waited so far, whenever a poll is due. */
  async *#polls(callersSignal?: AbortSignal): AsyncGenerator<number> {
    const signal = anySignal(this.#closing.signal, callersSignal);
    for (let waitedMs = 0, since = performance.now(); ; waitedMs = performance.now() - since) {
      yield waitedMs;
      await pause(Math.min(Math.max(waitedMs / 10, POLL_MS.min), POLL_MS.max), signal);
    }
  }

  #open(name: string): Queue {
    const options = { connection: this.#connection(), skipMetasUpdate: true, skipVersionCheck: true };
    // Commands wait for the connection by themselves, and fail with it.
    return new Queue(name, { ...options, skipWaitingForReady: true }).on('error', () => {});
  }

  #connection(): Redis {
    this.#closing.signal.throwIfAborted();
    if (this.#redis && this.#redis.status !== 'end') return this.#redis;
    this.#lastError = undefined;
    const retryStrategy = (attempt: number) =>
      isAuthError(this.#lastError) || attempt * RECONNECT_MS > this.#retryForMs ? null : RECONNECT_MS;
    this.#redis = new Redis(this.#url, { maxRetriesPerRequest: null, retryStrategy }).setMaxListeners(0);
    return this.#redis.on('error', (error) => {
      this.#lastError = error;
    });
  }

  #toBroodError(error: unknown): BroodError {
    this.#closing.signal.throwIfAborted();
    if (error instanceof BroodError) return error;
    // The cause is left off: ioredis attaches the failed command to its errors, and that may be AUTH.
    const reason = (this.#redis?.status === 'ready' ? undefined : this.#lastError) ?? (error as Error);
    return new BroodError(isAuthError(reason) ? 'unauthorized' : 'unreachable', `Cannot use Redis: ${reason.message}`);
  }
}

const isAuthError = (error: Error | undefined): boolean => /^(NOAUTH|WRONGPASS|NOPERM)/.test(error?.message ?? '');

function answerOf<Answer>(job: { name: string; data: unknown; returnvalue: unknown }, name: string, data: unknown) {
  // BullMQ drops a job whose id it still has, so Brood never sees that the key was reused.
  if (job.name !== name || !isDeepStrictEqual(job.data, data)) {
    const error = 'This idempotency key was already used for a different request.';
    throw new RefusedError({ code: 'idempotency_conflict', error });
  }
  const { status } = job.returnvalue as { status?: string };
  if (status === 'forbidden' || status === 'error') throw new RefusedError(job.returnvalue as Refusal);
  return job.returnvalue as Answer;
}
