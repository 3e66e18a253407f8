// Requests to spawn-admission go as BullMQ jobs, many to a job, and replies come back on the sender's own channel.
// A process that runs spawn-admission itself skips the queue, as it does for notifications (see `Store`).
// A request is not durable, and need not be: the sender repeats one that may be lost, and it takes effect once.

import { type Command, coalesce, invalid, type ReplyTo } from '@brood/shared';
import type { StoreContext } from './context.ts';
import { REQUEST_QUEUE } from './queues.ts';
import { type AdmissionRequest, ignore, type RequestJob } from './signals.ts';

/** A request is lost once it has for so long been neither on the queue nor reported by a replica as in progress. */
const LOST_AFTER_MS = 5000;
/** Keeps jobs small enough that replicas share a burst. */
const MAX_REQUESTS_PER_JOB = 64;
const JOBS_AT_ONCE = 32;
/** A request that takes longer, such as a spawn that waits for its machine, stops counting against that. */
const SLOW_REQUEST_MS = 1000;

export interface AskOptions {
  signal?: AbortSignal;
  deadline?: number;
}

interface OpenRequest {
  request: AdmissionRequest;
  /** When it was last known not to be lost. */
  seenAt: number;
  /** The job that carries it. Ids count up, and jobs are taken in their order. */
  jobId: number;
  resolve(reply: never): void;
}

const INTERNAL_ERROR = invalid('internal_error', 'The request failed inside Brood. See the log of spawn-admission.');

export class AdmissionRequests {
  readonly #context: StoreContext;
  readonly #open = new Map<string, OpenRequest>();
  readonly #send: (open: OpenRequest) => void;
  #requests = 0;
  #isServing = false;

  constructor(context: StoreContext) {
    const { signals, fleet, processId } = context;
    this.#context = context;
    this.#send = coalesce<OpenRequest>((all) => {
      const note = (jobId: number) => all.map((open) => Object.assign(open, { jobId, seenAt: performance.now() }));
      note(Infinity);
      this.#deliver({ replyTo: processId, requests: all.map(({ request }) => request) }).then(note, () => note(0));
    }, MAX_REQUESTS_PER_JOB);
    signals.on('replies', ({ replies }) => {
      for (const [id, reply] of replies) this.#open.get(id)?.resolve(reply as never);
    });
    signals.on('inProgress', ({ ids }) => {
      for (const id of ids) Object.assign(this.#open.get(id) ?? {}, { seenAt: performance.now() });
    });
    signals.on('gap', () => this.#open.forEach(this.#send));
    fleet.on('departed', ({ services }) => 'spawn-admission' in services && this.#resendLost(0).catch(ignore));
    fleet.on('tick', () => this.#resendLost(LOST_AFTER_MS).catch(ignore));
  }

  /** Waits for the reply for as long as it takes, or until `signal` aborts. */
  ask<C extends Command>(command: C, { signal, deadline }: AskOptions = {}): Promise<ReplyTo<C>> {
    const seen = command.from === 'outside' ? undefined : this.#context.rollbacks.seen;
    const request = { id: String(++this.#requests), command, deadline, seen };
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const onAbort = () => {
        this.#open.delete(request.id);
        reject(signal?.reason);
      };
      const onReply = (reply: never) => {
        this.#open.delete(request.id);
        signal?.removeEventListener('abort', onAbort);
        resolve(reply);
      };
      signal?.addEventListener('abort', onAbort, { once: true });
      const open = { request, seenAt: performance.now(), jobId: Infinity, resolve: onReply };
      this.#open.set(request.id, open);
      this.#send(open);
    });
  }

  /** Resolves to the id of its job, or 0 if it went without one. */
  async #deliver(job: RequestJob): Promise<number> {
    const { queues, fleet, read, signals, processId } = this.#context;
    // Like a job, it waits out an outage before its deadline is looked at.
    if (this.#isServing && job.requests.some(({ deadline }) => deadline)) await read('PING');
    try {
      if (!this.#isServing) return Number((await queues.internal(REQUEST_QUEUE).add('requests', job)).id);
      signals.tell(processId, { type: 'requests', job });
    } catch {
      // A full Redis refuses jobs, but accepted runs must go on, and it still passes messages.
      const replicas = Object.entries(fleet.members).filter(([, { services }]) => 'spawn-admission' in services);
      const [replica] = replicas[this.#requests % replicas.length] ?? [];
      if (replica) signals.tell(replica, { type: 'requests', job });
    }
    return 0;
  }

  async #resendLost(unseenMs: number): Promise<void> {
    const now = performance.now();
    if (!this.#open.values().some(({ seenAt }) => now - seenAt >= unseenMs / 5)) return;
    const [next = Infinity] = await this.#context.queues.internal(REQUEST_QUEUE).getRanges(['wait'], 0, 0, true);
    for (const open of this.#open.values()) {
      const isQueued = open.jobId >= Number(next);
      if (!isQueued && now - open.seenAt < unseenMs) continue;
      open.seenAt = performance.now();
      if (!isQueued) this.#send(open);
    }
  }

  /** Answers requests until the returned function is called. */
  serve(answer: (command: Command) => Promise<unknown>): () => Promise<void> {
    const { queues, fleet, rollbacks, writer, signals, log } = this.#context;
    const inProgress = new Map<string, { to: string; id: string }>();
    const reportProgress = () => {
      for (const [to, some] of Map.groupBy(inProgress.values(), ({ to }) => to))
        signals.tell(to, { type: 'inProgress', ids: some.map(({ id }) => id) });
    };
    const reply = coalesce<{ to: string; id: string; value: unknown }>((all) => {
      for (const [to, some] of Map.groupBy(all, ({ to }) => to)) {
        signals.tell(to, { type: 'replies', replies: some.map(({ id, value }) => [id, value]) });
      }
    });
    const handle = async (to: string, { id, command, seen }: AdmissionRequest) => {
      if (seen && !rollbacks.canTrust(seen) && !(await writer.write(['survived', seen])))
        return void inProgress.delete(`${to} ${id}`);
      const value = await answer(command).catch((error) => {
        log.error({ err: error }, 'a request failed');
        return INTERNAL_ERROR;
      });
      inProgress.delete(`${to} ${id}`);
      reply({ to, id, value });
    };
    const working = new Set<Promise<unknown>>();
    const work = async ({ job: { replyTo, requests } }: { job: RequestJob }) => {
      const due = requests.filter(
        ({ id, deadline = Infinity }) => deadline > fleet.now() && !inProgress.has(`${replyTo} ${id}`),
      );
      for (const { id } of due) inProgress.set(`${replyTo} ${id}`, { to: replyTo, id });
      const { promise, resolve } = Promise.withResolvers();
      const timer = setTimeout(resolve, SLOW_REQUEST_MS);
      Promise.allSettled(due.map((request) => handle(replyTo, request))).then(resolve);
      working.add(promise);
      await promise;
      working.delete(promise);
      clearTimeout(timer);
    };
    const worker = queues.workInternal<RequestJob>(REQUEST_QUEUE, ({ data }) => work({ job: data }), JOBS_AT_ONCE);
    signals.on('requests', work);
    fleet.on('tick', reportProgress);
    this.#isServing = true;
    return async () => {
      this.#isServing = false;
      signals.off('requests', work);
      fleet.off('tick', reportProgress);
      await Promise.all([worker.close(), ...working]);
    };
  }
}
