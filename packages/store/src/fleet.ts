import { EventEmitter } from 'node:events';
import { hostname } from 'node:os';
import { setImmediate } from 'node:timers/promises';
import { memoizePerTick } from '@brood/shared';
import type { Redis } from 'ioredis';
import type { Logger } from 'pino';
import { readInfo } from './connection.ts';
import { type AgendaName, globalKeys } from './keys.ts';
import { RedisMemory } from './memory.ts';
import { indexProfile, type KnownProfile, type Profile, readProfiles } from './profiles.ts';
import { ignore, type Signals } from './signals.ts';
import type { Write, Writer } from './writer.ts';

const TICK_MS = 500;
/** How long the others have to reconnect after Redis, or the way to it, was down. */
const GRACE_MS = 3000;

export interface Member {
  name: string;
  host: string;
  /** The agendas that it works through, each with how many members it is working on. */
  services: Partial<Record<AgendaName, number>>;
  leaseMs: number;
  /** Rises with each change to its profile. */
  revision: number;
  /** The time of its last heartbeat. */
  at: number;
}

interface Tick {
  now: number;
  rejoined: boolean;
  depths: Record<AgendaName, number>;
  passedOn: Fleet['passedOn'];
}

export interface FleetOptions {
  redis: Redis;
  writer: Writer;
  signals: Signals;
  log: Logger;
  processId: string;
  name: string;
  leaseMs: number;
}

/** This process's heartbeat, its view of the others, and the clock that they all share: Redis's. */
export class Fleet extends EventEmitter<{
  tick: [];
  /** This process was taken for dead, and may have lost its claims. */
  rejoined: [];
  departed: [Member];
  /** Every process is asked to read its configuration again. */
  reload: [id: string];
}> {
  members: Record<string, Member> = {};
  /** How many members of each agenda are ready. */
  depths: Partial<Record<AgendaName, number>> = {};
  /** How many members each agenda has in each queue of work that was passed on. */
  passedOn: Partial<Record<AgendaName, Record<string, number>>> = {};
  /** This process's own. */
  profile = indexProfile({ version: '', config: { id: '', loadedAt: 0 }, offers: [], folders: [], formerFolders: [] });
  /** By process. */
  profiles = new Map<string, KnownProfile>();
  /** What the configuration that was loaded last offers, even if its process has just gone. */
  latestOffers: ReadonlySet<string> = new Set();
  readonly memory: RedisMemory;
  /** The claims of each service that this process runs, which its heartbeat counts. */
  readonly ownServices = new Map<AgendaName, { size: number }>();
  readonly #options: FleetOptions;
  readonly #refreshes = memoizePerTick<Promise<void>>();
  #revision = 0;
  /** The members' revisions when their profiles were last read. */
  #revisionsRead = '';
  #serverId = '';
  #clockOffsetMs = 0;
  #heardAt = performance.now();
  #graceUntil = 0;
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(options: FleetOptions) {
    super();
    this.setMaxListeners(0);
    this.#options = options;
    this.memory = new RedisMemory(options.log);
  }

  async start(): Promise<void> {
    const { redis, signals } = this.#options;
    const startGrace = () => {
      this.#graceUntil = performance.now() + GRACE_MS;
    };
    redis.on('ready', () => {
      this.#serverId = '';
      startGrace();
    });
    signals.on('gap', startGrace);
    signals.on('gap', () => this.publish({}).catch(ignore));
    signals.on('profile', () => this.refresh().catch(ignore));
    signals.on('reload', ({ id }) => this.emit('reload', id));
    signals.on('passedOn', ({ agenda, queue }) => {
      this.passedOn[agenda] = { [queue]: 1, ...this.passedOn[agenda] };
    });
    await this.tick();
    this.#beatLater();
  }

  now(): number {
    return Math.round(performance.now() + this.#clockOffsetMs);
  }

  /** Redis has not answered for so long that the others may have taken this process's claims. */
  get isCutOff(): boolean {
    return performance.now() - this.#heardAt > this.#options.leaseMs;
  }

  replicasOf(service: AgendaName): number {
    return Object.values(this.members).filter(({ services }) => service in services).length;
  }

  /** Changes this process's profile at once, and resolves when the others can read it. */
  async publish(fields: Partial<Profile>): Promise<void> {
    const { writer, signals, processId } = this.#options;
    if (this.#stopped) return;
    this.profile = indexProfile({ ...this.profile, ...fields });
    const writes: Write[] = [
      ['HSET', globalKeys.profiles, processId, JSON.stringify({ ...this.profile, has: undefined })],
    ];
    if (fields.offers) {
      const latest = ['process', processId, 'offers', JSON.stringify(fields.offers)];
      writes.push(['HSET', globalKeys.latestConfig, ...latest], ['PERSIST', globalKeys.latestConfig]);
    }
    await writer.write(...writes);
    this.#revision++;
    signals.broadcast({ type: 'profile' });
  }

  askToReload(id: string): void {
    this.#options.signals.broadcast({ type: 'reload', id });
  }

  /** Reads the members and their profiles now, without waiting for the next heartbeat. */
  refresh(): Promise<void> {
    // Those who ask together share a read, which must begin after the last of them has asked.
    return this.#refreshes('', async () => {
      await setImmediate();
      await Promise.all([this.#readMembers(), this.#readProfiles()]);
    });
  }

  async #readMembers(): Promise<void> {
    const all = await this.#options.redis.hgetall(globalKeys.fleet);
    for (const [id, member] of Object.entries(this.members)) if (!(id in all)) this.emit('departed', member);
    this.members = Object.fromEntries(Object.entries(all).map(([id, json]) => [id, JSON.parse(json)]));
  }

  async #readProfiles(): Promise<void> {
    ({ profiles: this.profiles, latest: this.latestOffers } = await readProfiles(this.#options.redis));
  }

  async tick(): Promise<void> {
    const { redis, writer, signals, name, leaseMs } = this.#options;
    void signals.probe();
    this.#serverId ||= (await readInfo(redis, 'server')).run_id ?? 'unknown';
    this.memory.note(await readInfo(redis, 'memory'));
    const sentAt = performance.now();
    // If this process has not heard from Redis, the others may not have either.
    if (sentAt - this.#heardAt > leaseMs / 2) this.#graceUntil = sentAt + GRACE_MS;
    const services = Object.fromEntries([...this.ownServices].map(([service, { size }]) => [service, size]));
    const me = { name, host: hostname(), services, leaseMs, revision: this.#revision };
    const tick = await writer.write<Tick>(['tick', me, this.#serverId, sentAt < this.#graceUntil, GRACE_MS]);

    const heardAt = performance.now();
    if (heardAt - sentAt > leaseMs / 2) this.#graceUntil = heardAt + GRACE_MS;
    // Redis read its clock between these two moments. Moving no further than that keeps this one steady.
    this.#clockOffsetMs = Math.min(Math.max(this.#clockOffsetMs, tick.now - heardAt), tick.now + 1 - sentAt);
    this.#heardAt = heardAt;
    if (tick.rejoined) this.emit('rejoined');
    // An eviction has removed it.
    if (tick.rejoined && this.#revision > 0) await this.publish({});
    // Read apart, since a write's reply may be stored, and so would put the whole fleet in Redis's log at each beat.
    await this.#readMembers();
    const revisions = Object.entries(this.members)
      .map(([id, { revision }]) => id + revision)
      .join();
    // Work that waits may be waiting for the latest configuration to expire.
    if (revisions !== this.#revisionsRead || Object.keys(tick.passedOn).length > 0) await this.#readProfiles();
    this.#revisionsRead = revisions;
    this.passedOn = tick.passedOn;
    this.depths = tick.depths;
    this.emit('tick');
  }

  /** Hands back whatever this process still holds. */
  async leave(): Promise<void> {
    this.#stopped = true;
    clearTimeout(this.#timer);
    await this.#options.writer.write(['leave']);
  }

  #beatLater(): void {
    if (this.#stopped) return;
    this.#timer = setTimeout(async () => {
      await this.tick().catch(
        (error) => this.#stopped || this.#options.log.error({ err: error }, 'the heartbeat failed'),
      );
      this.#beatLater();
    }, TICK_MS);
  }
}
