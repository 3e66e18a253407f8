// Clears the public queues: jobs on `brood-spawn`, deliveries, and the events that BullMQ keeps of each job.
import {
  ERASURE_JOBS,
  type ErasureMark,
  erasureMarks,
  FOR_ALL_TIME,
  fieldsOf,
  inChunks,
  isRecord,
  QUEUE_PRINCIPAL_ID,
  SPAWN_QUEUE,
} from '@brood/shared';
import type { Job, JobType } from 'bullmq';
import type { StoreContext } from '../context.ts';
import { coversDelivery } from './erased-copies.ts';
import type { Marks } from './marks.ts';

/** A job may be megabytes. */
const JOBS_AT_ONCE = 32;
const EVENTS_PER_PAGE = 200;
const JOB_STATES: JobType[] = [
  'waiting',
  'prioritized',
  'delayed',
  'waiting-children',
  'active',
  'completed',
  'failed',
];

/** A request is erased with what it names or has made, and with the principal for whom it was made. */
async function coversRequest(marks: Marks, { name, data, returnvalue, timestamp, processedOn }: Job): Promise<boolean> {
  if (ERASURE_JOBS.some((own) => own === name)) return false;
  const spawn = fieldsOf(fieldsOf(data).spawn ?? data);
  const names = [data, returnvalue].map(fieldsOf).flatMap((one) => [one.runId, one.sessionKey, one.scheduleId]);
  const principal = erasureMarks.principal(String(spawn.principal ?? QUEUE_PRINCIPAL_ID));
  const isCovered =
    (await marks.cover([...names, spawn.requesterSessionKey], processedOn)) ||
    (await marks.cover([principal], timestamp));
  const { queue } = fieldsOf(spawn.deliverTo);
  if (isCovered && typeof queue === 'string') await marks.add([[erasureMarks.queue(queue), 0]]);
  return isCovered;
}

export class ErasedJobs {
  readonly #context: StoreContext;

  constructor(context: StoreContext) {
    this.#context = context;
  }

  removeRequests(marks: Marks, signal: AbortSignal): Promise<void> {
    return this.#remove(new Set([SPAWN_QUEUE]), marks, signal, (job) => coversRequest(marks, job));
  }

  removeDeliveries(queues: Set<string>, marks: Marks, signal: AbortSignal): Promise<void> {
    const covers = async ({ id, data, timestamp }: Job) =>
      isRecord(data) && data.deliveryId === id && coversDelivery(marks, data, timestamp);
    return this.#remove(queues, marks, signal, covers);
  }

  async #remove(names: Set<string>, marks: Marks, signal: AbortSignal, covers: (job: Job) => Promise<boolean>) {
    const { queues } = this.#context;
    const remove = async (name: string, id: string) => {
      const job = await queues.public(name).getJob(id);
      if (!job || !(await covers(job))) return;
      await marks.add([[erasureMarks.job(name, id), FOR_ALL_TIME]]);
      // One that a worker is processing cannot be removed.
      if ((await queues.public(name).remove(id)) !== 1) await job.updateData({ erased: true });
    };
    for (const name of names) {
      // All ids in one call, since pages would shift as workers take jobs.
      const ids = await queues.public(name).getRanges(JOB_STATES, 0, -1);
      for (const some of inChunks(ids, JOBS_AT_ONCE)) {
        signal.throwIfAborted();
        await Promise.all(some.map((id) => remove(name, id)));
      }
    }
  }

  /** Events hold return values, reasons for failure and producers' job ids. A queue tool's job id begins with its run's. */
  async removeEvents(name: string, marks: Marks, signal: AbortSignal): Promise<void> {
    const { writer } = this.#context;
    // BullMQ's only way to delete events is to trim the stream, which would take others' events from their listeners.
    const stream = this.#context.queues.public(name).getBackend().keys.events as string;
    const markOf = (fields: string[]) => erasureMarks.job(name, fields[fields.indexOf('jobId') + 1] ?? '');
    // The first pass finds the jobs that have been removed before, and of which only events are left.
    for await (const events of this.#eventsOf(stream, signal)) {
      const found = events.map(async ([id, fields]): Promise<ErasureMark[]> => {
        const text = fields.join(' ');
        const isErased = !text.includes('"erasureId"') && (await marks.areMentionedIn(text, Number.parseInt(id, 10)));
        return isErased ? [[markOf(fields), FOR_ALL_TIME]] : [];
      });
      await marks.add((await Promise.all(found)).flat());
    }
    for await (const events of this.#eventsOf(stream, signal)) {
      const areErased = await Promise.all(events.map(([, fields]) => marks.cover([markOf(fields)])));
      const ids = events.filter((_, at) => areErased[at]).map(([id]) => id);
      if (ids.length > 0) await writer.write(['XDEL', stream, ...ids]);
    }
  }

  /** As far as the stream went at first, since a busy queue adds events without end. */
  async *#eventsOf(stream: string, signal: AbortSignal): AsyncGenerator<[id: string, fields: string[]][]> {
    const { read } = this.#context;
    const [[end] = []] = await read<[string][]>('XREVRANGE', stream, '+', '-', 'COUNT', 1);
    for (let from = '-'; end; ) {
      signal.throwIfAborted();
      const events = await read<[string, string[]][]>('XRANGE', stream, from, end, 'COUNT', EVENTS_PER_PAGE);
      if (events.length === 0) return;
      yield events;
      from = `(${events.at(-1)?.[0]}`;
    }
  }
}
