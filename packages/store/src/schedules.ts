// Schedules' records, and the BullMQ job scheduler that announces each one's ticks.
import {
  type Effect,
  HistoryUnavailable,
  hasScope,
  type Principal,
  type Run,
  type Schedule,
  type ScheduleView,
  scheduleView,
} from '@brood/shared';
import type { Commit } from './commit.ts';
import type { StoreContext } from './context.ts';
import { globalKeys, idOfIndexEntry, indexEntry, SESSION_FIELDS, treeKeys } from './keys.ts';
import { SCHEDULE_QUEUE } from './queues.ts';
import { readJson } from './reader.ts';
import { parseSession, type Records } from './records.ts';

/** A tick takes a few round trips. */
const TICKS_AT_ONCE = 32;

const indexOf = (principalId: string): string => globalKeys.schedules(`of:${principalId}`);

export function encodeSchedule(commit: Commit, effect: Extract<Effect, { type: 'reviseSchedule' }>): void {
  const { before, after, max } = effect;
  const key = globalKeys.schedule(before.id);
  const entry = indexEntry(before.createdAt, before.id);
  const indexes = [globalKeys.schedules('all'), indexOf(before.principalId)];
  commit.guard('record', ['is', before.version > 0 ? String(before.version) : '', 'HGET', key, 'v']);
  if (max !== undefined) commit.guard('cap', ['max', max - 1, 'ZCARD', indexOf(before.principalId)]);
  if (after) {
    commit.write('HSET', key, 'v', String(after.version), 'data', JSON.stringify(after));
    if (before.version === 0) for (const index of indexes) commit.add('ZADD', index, '0', entry);
  } else {
    commit.write('DEL', key);
    for (const index of indexes) commit.add('ZREM', index, entry);
  }
}

export class Schedules {
  readonly #context: StoreContext;
  readonly #records: Records;

  constructor(context: StoreContext, records: Records) {
    this.#context = context;
    this.#records = records;
  }

  find(id: string): Promise<Schedule | undefined> {
    return readJson(this.#context.read, 'HGET', globalKeys.schedule(id), 'data');
  }

  /** A last run that lies in the history database is left out while that is down. */
  async view(schedule: Schedule): Promise<ScheduleView> {
    const run = await this.#records
      .summary(schedule.lastRun?.id ?? '')
      .catch((error) => (error instanceof HistoryUnavailable ? undefined : Promise.reject(error)));
    return scheduleView(schedule, run);
  }

  /** Its last run, or a retry of that, if it has not ended. Only Redis is read, which has all unfinished work. */
  async unfinishedRun({ id, lastRun }: Schedule): Promise<Run | undefined> {
    if (!lastRun) return undefined;
    const session = parseSession(
      await this.#context.read('HMGET', treeKeys.session(lastRun.sessionKey), ...SESSION_FIELDS),
    );
    return (await this.#records.summaries(session?.open ?? [])).find(({ spec }) => spec.scheduleId === id);
  }

  countOf(principalId: string): Promise<number> {
    return this.#context.read('ZCARD', indexOf(principalId));
  }

  async idsOf(principalId: string): Promise<string[]> {
    return (await this.#context.read<string[]>('ZRANGE', indexOf(principalId), 0, -1)).map(idOfIndexEntry);
  }

  /** Those that the reader may see, newest first. */
  async page(
    reader: Principal,
    { limit, cursor }: { limit: number; cursor?: string },
  ): Promise<{ items: Schedule[]; nextCursor?: string }> {
    const index = hasScope(reader, 'operator.read') ? globalKeys.schedules('all') : indexOf(reader.id);
    const range = [cursor ? `(${cursor}` : '+', '-', 'LIMIT', 0, limit];
    const entries = await this.#context.read<string[]>('ZREVRANGEBYLEX', index, ...range);
    const found = await Promise.all(entries.map((entry) => this.find(idOfIndexEntry(entry))));
    return { items: found.flatMap((one) => one ?? []), nextCursor: entries[limit - 1] };
  }

  /** An upsert replaces a job that is due and has not been taken, which loses no tick: the record says what is due. */
  async setScheduler({ id, cron, timeZone }: Schedule): Promise<void> {
    const template = { name: 'tick', data: { scheduleId: id } };
    await this.#context.queues
      .internal(SCHEDULE_QUEUE)
      .upsertJobScheduler(id, { pattern: cron, tz: timeZone }, template);
  }

  async removeScheduler(id: string): Promise<void> {
    await this.#context.queues.internal(SCHEDULE_QUEUE).removeJobScheduler(id);
  }

  /** Calls `onTick` for the schedulers' jobs, until the returned function is called. */
  consumeTicks(onTick: (scheduleId: string) => Promise<void>): () => Promise<void> {
    const worker = this.#context.queues.workInternal<{ scheduleId: string }>(
      SCHEDULE_QUEUE,
      ({ data }) => onTick(data.scheduleId),
      TICKS_AT_ONCE,
    );
    return () => worker.close(true);
  }
}
