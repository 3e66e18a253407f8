// Requests to spawn-admission go as BullMQ jobs, many to a job, and replies come back on the sender's own channel.
// A process that runs spawn-admission itself skips the queue, as it does for notifications (see `Store`).
// A request is not durable, and need not be: the sender repeats one that may be lost, and it takes effect once.

import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Command,
  coalesce,
  invalid,
  isRecord,
  type Need,
  PassOn,
  type Refusal,
  type ReplyTo,
} from '@brood/shared';
import type { StoreContext } from './context.ts';
import type { Needs } from './needs.ts';
import { REQUEST_QUEUE } from './queues.ts';
import { type AdmissionRequest, ignore, type RequestJob } from './signals.ts';

/** A request is lost once it has for so long been neither on the queue nor reported by a replica as in progress. */
const LOST_AFTER_MS = 5000;
/** Keeps jobs small enough that replicas share a burst. */
const MAX_REQUESTS_PER_JOB = 64;
const JOBS_AT_ONCE = 32;
/** A request that takes longer, such as a spawn that waits for its machine, stops counting against that. */
const SLOW_REQUEST_MS = 1000;
/** How long a request waits for a replica that has what it needs: within an HTTP caller's time, or through a restart. */
const WAIT_FOR_REPLICA_MS = { outside: 10_000, run: 120_000 };
const LOOK_AGAIN_MS = 250;

export interface AskOptions {
  signal?: AbortSignal;
  deadline?: number;
  /** How long to wait for a replica that has what the request needs. */
  waitMs?: number;
}

/** The reply of a replica that lacks what a request needs. */
type PassedOn = { passOn: Need[] };

const isPassedOn = (reply: unknown): reply is PassedOn => isRecord(reply) && 'passOn' in reply;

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
  readonly #needs: Needs;
  readonly #open = new Map<string, OpenRequest>();
  readonly #send: (open: OpenRequest) => void;
  #requests = 0;
  #isServing = false;

  constructor(context: StoreContext, needs: Needs) {
    const { signals, fleet, processId } = context;
    this.#context = context;
    this.#needs = needs;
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
  async ask<C extends Command>(command: C, options: AskOptions = {}): Promise<ReplyTo<C> | Refusal> {
    const reply = await this.#askOnce(command, options);
    return isPassedOn(reply) ? this.forward(command, reply.passOn, options) : reply;
  }

  /** Asks a replica that meets these needs. If none comes in time, nothing was done, and the refusal says what is missing. */
  async forward<C extends Command>(command: C, first: Need[], options: AskOptions): Promise<ReplyTo<C> | Refusal> {
    const { signal, waitMs = WAIT_FOR_REPLICA_MS[command.from === 'outside' ? 'outside' : 'run'] } = options;
    const until = performance.now() + waitMs;
    let needs = first;
    for (;;) {
      const replicas = this.#needs.replicasFor('spawn-admission', needs);
      const replica = replicas[this.#requests % replicas.length];
      const reply = replica ? await this.#askOnce(command, options, replica) : { passOn: [] };
      if (!isPassedOn(reply)) return reply;
      const known = needs.length;
      needs = [...new Set([...needs, ...reply.passOn])];
      if (needs.length > known) continue;
      if (performance.now() >= until) {
        const { reason } = await this.#needs.explain('spawn-admission', needs);
        return invalid('unavailable', `It needs ${reason}, and none is running. Nothing was done.`);
      }
      await sleep(LOOK_AGAIN_MS, undefined, { signal });
    }
  }

  /** A request to one `replica` that is lost is sent again to any. */
  #askOnce<C extends Command>(command: C, options: AskOptions, replica?: string): Promise<ReplyTo<C> | PassedOn> {
    const { signal, deadline } = options;
    const { signals, processId } = this.#context;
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
      const open = { request, seenAt: performance.now(), jobId: replica ? 0 : Infinity, resolve: onReply };
      this.#open.set(request.id, open);
      if (replica) signals.tell(replica, { type: 'requests', job: { replyTo: processId, requests: [request] } });
      else this.#send(open);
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
        if (error instanceof PassOn) return { passOn: error.needs };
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
