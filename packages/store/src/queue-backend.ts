// Brood's workers extend BullMQ through its backend factory, by the methods that it documents for that.
import { setImmediate as nextTick } from 'node:timers/promises';
import { exceededJsonLimit, isRecord, parseJsonOr, parsingLossIn } from '@brood/shared';
import { createRedisBackendFactory, type JobJson, RedisQueueBackend } from 'bullmq';
import type { Logger } from 'pino';
import { retryWhileRefused } from './script.ts';
import { ignore } from './signals.ts';

/** Whatever shorter JSON holds, parsing it takes little memory. */
const HARMLESS_JSON_CHARS = 1024 * 1024;

const isCount = (value: unknown) => Number.isSafeInteger(value) && Number(value) >= 0;
const isRemovalRule = (rule: unknown) =>
  typeof rule === 'boolean' || isCount(rule) || (isRecord(rule) && Object.values(rule).every(isCount));
/** Python's BullMQ takes a number for an id. Redis's Lua keeps 14 digits of one. */
const chosenId = (id: unknown) =>
  typeof id === 'string' || (typeof id === 'number' && /^[1-9]\d{0,13}$/.test(String(id))) ? String(id) : undefined;
const canParse = (json: string) =>
  !(json.length > HARMLESS_JSON_CHARS && exceededJsonLimit(json)) && parseJsonOr(json, undefined) !== undefined;

export function workerBackend(log: Logger, isClosing: () => boolean, { isPublic }: { isPublic: boolean }) {
  class Backend extends RedisQueueBackend {
    #lastReply: Promise<void> | undefined;

    /** Left to itself, a worker whose fetch is refused, as by a full Redis, repeats it without a pause. */
    override moveToActive(token: string, name?: string) {
      return this.#send(async () => (isClosing() ? [] : super.moveToActive(token, name)));
    }

    /** Left to itself, a worker fails a finished job if this is refused. */
    override moveToCompleted(...args: Parameters<RedisQueueBackend['moveToCompleted']>) {
      return this.#send(() => super.moveToCompleted(...args));
    }

    #send<Reply>(call: () => Promise<Reply>): Promise<Reply> {
      return retryWhileRefused(isPublic ? () => this.#inOrder(call) : call, log);
    }

    /** Both calls can bring the next job. Each gets a turn of the event loop each way, so jobs start in queue order. */
    async #inOrder<Reply>(call: () => Promise<Reply>): Promise<Reply> {
      const reply = nextTick().then(call);
      this.#lastReply = Promise.allSettled([this.#lastReply, reply]).then(ignore);
      await this.#lastReply;
      await nextTick();
      return reply;
    }

    /**
     * Any client may have written a job on a public queue, and one that BullMQ cannot read or finish would stall for
     * ever. So options that make no sense count as not given, and data stays text if it is not JSON, is overgrown, or
     * would lose something in parsing.
     */
    protected override decodeJob(raw: Record<string, string>): JobJson {
      if (!isPublic) return super.decodeJob(raw);
      let job: JobJson;
      try {
        job = super.decodeJob(raw);
      } catch {
        job = super.decodeJob({ ...raw, opts: '', progress: '', parent: '' });
      }
      job.opts.jobId = chosenId(job.opts.jobId);
      if (!isRemovalRule(job.opts.removeOnComplete)) job.opts.removeOnComplete = undefined;
      if (!canParse(job.data) || parsingLossIn(job.data)) job.data = JSON.stringify(job.data);
      return job;
    }
  }
  return createRedisBackendFactory({ Backend });
}
