// The services that use Brood: they ask by HTTP or with stock BullMQ, and take results on a queue or a webhook.
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import { resumeText, spawnOptions } from './agent.ts';
import { isOverload } from './guarantee-checker.ts';
import { listen } from './network.ts';

const RESULT_QUEUE = 'chaos-results';
const RETRY_MS = 250;
/** Less than a freeze lasts, so that a request is repeated elsewhere while its first copy is still alive. */
const HTTP_TIMEOUT_MS = 3000;

async function persist(attempt) {
  for (;;) {
    const value = await attempt().catch(() => undefined);
    if (value) return value;
    await sleep(RETRY_MS);
  }
}

/** While it is `down` it drops the connection or answers 500, and a delivery that it has read does not count. */
export async function startWebhook({ checker, random }) {
  const webhook = { down: undefined };
  const url = await listen(async (request, response) => {
    const delivery = await json(request).catch(() => undefined);
    if (!delivery) return;
    checker.sawDelivery(delivery, { taken: !webhook.down });
    if (webhook.down && random.chance(0.5)) response.destroy();
    else response.writeHead(webhook.down ? 500 : 204).end();
  });
  return Object.assign(webhook, { url });
}

export function startRequester({ replicas, token, connect }, { checker, random }) {
  const gateways = replicas.filter(({ service }) => service === 'gateway');
  const unanswered = new Set<string>();
  const queue = new Queue('brood-spawn', { connection: connect() }).on('error', () => {});
  new Worker(RESULT_QUEUE, async ({ data }) => checker.sawDelivery(data, { taken: true }), {
    connection: connect(),
    // Without its job to compare with, BullMQ lets a repeated delivery through to the checker.
    removeOnComplete: { count: 0 },
    concurrency: 16,
    lockDuration: 4000,
    stalledInterval: 2000,
    maxStalledCount: Number.MAX_SAFE_INTEGER,
    runRetryDelay: RETRY_MS,
  }).on('error', () => {});

  /** Repeats a request, at any gateway that is up, until Brood has answered it. */
  const http = (method, path, body, key) =>
    persist(async () => {
      const response = await fetch(`${random.pick(gateways).up[1]}${path}`, {
        method,
        headers: {
          authorization: `Bearer ${token}`,
          'content-type': 'application/json',
          ...(key && { 'idempotency-key': key }),
        },
        body: JSON.stringify(body),
        signal: AbortSignal.timeout(HTTP_TIMEOUT_MS),
      });
      const answer = await response.json();
      return answer.code === 'unavailable' ? undefined : answer;
    });

  /** A job is added until Redis has acknowledged it, and never after, so one that is lost stays lost. */
  async function enqueue(name, data, jobId) {
    await persist(() => queue.add(name, data, { jobId }));
    unanswered.add(jobId);
    const answer = await persist(async () => {
      const { returnvalue, failedReason } = await queue.getJob(jobId);
      return returnvalue ?? (failedReason && { code: 'job_failed', error: failedReason });
    });
    unanswered.delete(jobId);
    await persist(() => queue.remove(jobId));
    return answer;
  }

  async function ask(job, name, path, body, target) {
    const key = `${name}-${job.task.name}`;
    for (;;) {
      const once = () =>
        job.via === 'http' ? http('POST', path, body, key) : enqueue(name, { ...body, ...target }, key);
      const answer = await once();
      if (isOverload(answer)) {
        checker.count('requests refused for lack of room');
        await sleep(RETRY_MS);
        continue;
      }
      checker.sawAcknowledgment(job, name, answer);
      if (job.askedTwice) checker.sawAcknowledgment(job, name, await once());
      return answer;
    }
  }

  /** Resolves when the job's result has been taken. */
  async function see(job) {
    const { name, role } = job.task;
    const deliverTo = job.to === 'queue' ? { queue: RESULT_QUEUE } : { webhook: 'hook' };
    const request = { task: name, deliverTo, metadata: name, ...spawnOptions(job.task) };
    const { runId, childSessionKey: sessionKey } = await ask(job, 'spawn', '/v1/spawns', request);
    if (!runId) return;
    if (job.cancelAfterMs !== undefined) {
      await sleep(job.cancelAfterMs);
      await ask(job, 'cancel', `/v1/runs/${runId}/cancel`, undefined, { runId });
    } else if (role === 'pauses') {
      await checker.whenTaken(name, 'paused');
      await ask(job, 'send', `/v1/sessions/${sessionKey}/messages`, { message: resumeText(name) }, { sessionKey });
    }
    await checker.whenTaken(name, 'completed');
  }

  /** What BullMQ says of the jobs that Brood has not answered. */
  const unansweredJobs = () =>
    Promise.all(
      [...unanswered].map(async (id) => ({ id, state: await queue.getJobState(id), job: await queue.getJob(id) })),
    );

  return { see, unansweredJobs, get: (path) => http('GET', path) };
}
