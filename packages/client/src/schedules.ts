import type { ScheduleView } from '@brood/shared';
import { jsonSchemaOf } from './handle.ts';
import type { Http } from './http.ts';
import { schedulePath } from './http-transport.ts';
import { readPages } from './pages.ts';
import type { Transport } from './transport.ts';
import type { ForGuest, Idempotent, SpawnRequest } from './types.ts';

export interface ScheduleRequest extends ForGuest, Idempotent {
  /** Five fields, or six with seconds first; or a name such as `@daily`. */
  cron: string;
  /** An IANA name. Default: UTC. */
  timeZone?: string;
  spawn: Omit<SpawnRequest, 'idempotencyKey' | 'startAt'>;
  /** What a tick does while the last run is unfinished. Default: `skip`. */
  overlap?: 'skip' | 'allow';
  /** A tick that cannot be made within this time is skipped. By default it is made however late. */
  maxDelaySeconds?: number;
  paused?: boolean;
}

/** A `spawn` replaces the whole of the old one. */
export interface ScheduleUpdate extends Partial<Omit<ScheduleRequest, 'maxDelaySeconds' | 'idempotencyKey'>> {
  maxDelaySeconds?: number | null;
}

const bodyOf = ({ spawn, ...fields }: ScheduleUpdate) => ({
  ...fields,
  spawn: spawn && { ...spawn, outputSchema: jsonSchemaOf(spawn.outputSchema) },
});

export class Schedules {
  readonly #transport: Promise<Transport>;
  readonly #http: () => Http;

  constructor(transport: Promise<Transport>, http: () => Http) {
    this.#transport = transport;
    this.#http = http;
  }

  async create({ idempotencyKey, ...request }: ScheduleRequest): Promise<ScheduleView> {
    return (await this.#transport).createSchedule(bodyOf(request), idempotencyKey);
  }

  async update(scheduleId: string, update: ScheduleUpdate): Promise<ScheduleView> {
    return (await this.#transport).updateSchedule(scheduleId, bodyOf(update));
  }

  /** Its runs go on. */
  async delete(scheduleId: string, options: ForGuest = {}): Promise<void> {
    await (await this.#transport).deleteSchedule(scheduleId, options);
  }

  /** HTTP only. */
  async get(scheduleId: string): Promise<ScheduleView> {
    return this.#http().request('GET', schedulePath(scheduleId));
  }

  /** All that the token may see, newest first. HTTP only. */
  async list(): Promise<ScheduleView[]> {
    const all: ScheduleView[] = [];
    for await (const page of readPages<{ schedules: ScheduleView[] }>(this.#http(), '/v1/schedules'))
      all.push(...page.schedules);
    return all;
  }
}
