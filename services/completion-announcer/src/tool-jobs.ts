// Hands the calls of queue tools to users' workers, and their answers back to the runs that made them.
import type { ServiceContext } from '@brood/service';
import {
  closeToolJob,
  cut,
  isEnded,
  parseJsonOr,
  type Run,
  TOOL_RESULT_QUEUE,
  type ToolJob,
  treeIdOf,
} from '@brood/shared';
import type { Claim, Job, Store } from '@brood/store';

const MAX_RESULT_CHARS = 50_000;
const RESULT_CONCURRENCY = 64;

interface WorkerResult {
  text: string;
  isError: boolean;
}

function close(store: Store, id: string, { text, isError }: WorkerResult): Promise<void> {
  const shown =
    text.length > MAX_RESULT_CHARS
      ? `${cut(text, MAX_RESULT_CHARS)}\n[Cut at ${MAX_RESULT_CHARS} of ${text.length} characters.]`
      : text;
  return store.transact(async (change) => {
    const job = await store.records.toolJob(id);
    if (job) closeToolJob(change, await store.records.session(job.sessionKey), job, shown, isError);
  });
}

/** Python escapes every character beyond ASCII, which a model reads badly and at several times the tokens. */
const unescapeNonAscii = (json: string): string =>
  json
    .replace(/\\(?:\\|u(?!00[0-9])([0-9a-f]{4}))/gi, (match, code) =>
      code ? String.fromCharCode(Number.parseInt(code, 16)) : match,
    )
    .toWellFormed();

/** The worker's return value or failure, which BullMQ stores with the parent job. */
async function resultOf({ queues }: Store, parentJob: Job): Promise<WorkerResult | undefined> {
  const [values, failures] = await Promise.all([
    // As text, since what a worker in another language calls JSON may not be: Python writes NaN.
    queues
      .public(TOOL_RESULT_QUEUE)
      .getBackend()
      .getProcessedChildrenValues(parentJob.id ?? ''),
    parentJob.getIgnoredChildrenFailures(),
  ]);
  const [[value], [failure]] = [Object.values(values), Object.values(failures)];
  if (value !== undefined)
    return {
      text: value.startsWith('"') ? String(parseJsonOr(value, value)) : unescapeNonAscii(value),
      isError: false,
    };
  return failure === undefined ? undefined : { text: failure, isError: true };
}

/** Ends a call that is not to be waited for any longer. */
async function withdraw(store: Store, { id, queue }: ToolJob, parentJob: Job | undefined, why: string): Promise<void> {
  // It may have been answered in time, while no announcer was running.
  const result = parentJob && (await resultOf(store, parentJob));
  if (result) await close(store, id, result);
  // This one first, since it would take the other's removal for an answer.
  await store.queues.public(TOOL_RESULT_QUEUE).remove(id, { removeChildren: false });
  // A job that a worker is processing cannot be removed, and its answer is ignored.
  const removed = (await store.queues.public(queue).remove(id)) === 1;
  const outcome = removed
    ? `No worker on the queue "${queue}" finished it`
    : 'Its worker is still at it, so its outcome is unknown';
  await close(store, id, { text: `${why} ${outcome}.`, isError: true });
}

const metadataOf = (run: Run | undefined): unknown =>
  run?.spec.requester.kind === 'outside' ? run.spec.requester.metadata : undefined;

/** Puts a call on its queue, or withdraws it if its time is up or its run is over. */
export async function reconcileToolJob(store: Store, id: string, claim: Claim): Promise<void> {
  const { records, queues } = store;
  // In this order: a call is closed before its parent job is removed, so one that is open and has none was never added.
  const parentJob = await queues.public(TOOL_RESULT_QUEUE).getJob(id);
  const job = await records.toolJob(id);
  if (!job) return;
  const run = await records.run(job.runId);
  if (!run || (isEnded(run.state) && !(job.detached && run.state.handsOn)))
    return withdraw(store, job, parentJob, 'Its run has ended.');
  if (store.now() >= job.deadline) return withdraw(store, job, parentJob, 'The call timed out.');

  const { tool, queue, args, runId, sessionKey, principalId } = job;
  const metadata = metadataOf(run) ?? metadataOf(await records.run(treeIdOf(run)));
  const data = { callId: id, tool, args, runId, sessionKey, principalId, principal: principalId, metadata };
  if (!parentJob) await queues.addAwaited(TOOL_RESULT_QUEUE, { queue, id, name: tool, data });
  await store.transact(async (change) => change.add({ type: 'enqueue', kind: 'toolJob', id, at: job.deadline }), claim);
}

async function consumeResult(store: Store, parentJob: Job): Promise<void> {
  const removed = { text: 'The job was removed from its queue before it was answered.', isError: true };
  await close(store, parentJob.id ?? '', (await resultOf(store, parentJob)) ?? removed);
}

/** Consumes workers' results, from when there are queue tools until the returned function is called. */
export function consumeToolResults({ store }: ServiceContext): () => Promise<void> {
  let stop: (() => Promise<void>) | undefined;
  const startIfNeeded = () => {
    if (stop || Object.keys(store.config.queueTools).length === 0) return;
    stop = store.queues.workPublic(TOOL_RESULT_QUEUE, (job) => consumeResult(store, job), {
      concurrency: RESULT_CONCURRENCY,
    });
  };
  startIfNeeded();
  store.fleet.on('tick', startIfNeeded);
  return async () => {
    store.fleet.off('tick', startIfNeeded);
    await stop?.();
  };
}
