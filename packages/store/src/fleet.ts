import { EventEmitter } from 'node:events';
import { hostname } from 'node:os';
import type { Redis } from 'ioredis';
import type { Logger } from 'pino';
import { readInfo } from './connection.ts';
import { type AgendaName, globalKeys } from './keys.ts';
import { RedisMemory } from './memory.ts';
import type { Signals } from './signals.ts';
import type { Writer } from './writer.ts';

const TICK_MS = 500;
/** How long the others have to reconnect after Redis, or the way to it, was down. */
const GRACE_MS = 3000;

export interface Member {
  name: string;
  host: string;
  /** The agendas that it works through, each with how many members it is working on. */
  services: Partial<Record<AgendaName, number>>;
  leaseMs: number;
  /** When it was last heard from. */
  at: number;
}

interface Tick {
  now: number;
  rejoined: boolean;
  depths: Record<AgendaName, number>;
}

export interface FleetOptions {
  redis: Redis;
  writer: Writer;
  signals: Signals;
  log: Logger;
  name: string;
  leaseMs: number;
}

/** This process's heartbeat, its view of the others, and the clock that they all share: Redis's. */
export class Fleet extends EventEmitter<{
  tick: [];
  /** This process was taken for dead, and may have lost its claims. */
  rejoined: [];
  departed: [Member];
}> {
  members: Record<string, Member> = {};
  /** How many members of each agenda are ready. */
  depths: Partial<Record<AgendaName, number>> = {};
  readonly memory: RedisMemory;
  /** The claims of each service that this process runs, which its heartbeat counts. */
  readonly ownServices = new Map<AgendaName, { size: number }>();
  readonly #options: FleetOptions;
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

  async tick(): Promise<void> {
    const { redis, writer, signals, name, leaseMs } = this.#options;
    void signals.probe();
    this.#serverId ||= (await readInfo(redis, 'server')).run_id ?? 'unknown';
    this.memory.note(await readInfo(redis, 'memory'));
    const sentAt = performance.now();
    // If this process has not heard from Redis, the others may not have either.
    if (sentAt - this.#heardAt > leaseMs / 2) this.#graceUntil = sentAt + GRACE_MS;
    const services = Object.fromEntries([...this.ownServices].map(([service, { size }]) => [service, size]));
    const me = { name, host: hostname(), services, leaseMs };
    const tick = await writer.write<Tick>(['tick', me, this.#serverId, sentAt < this.#graceUntil, GRACE_MS]);

    const heardAt = performance.now();
    if (heardAt - sentAt > leaseMs / 2) this.#graceUntil = heardAt + GRACE_MS;
    // Redis read its clock between these two moments. Moving no further than that keeps this one steady.
    this.#clockOffsetMs = Math.min(Math.max(this.#clockOffsetMs, tick.now - heardAt), tick.now + 1 - sentAt);
    this.#heardAt = heardAt;
    if (tick.rejoined) this.emit('rejoined');
    // Read apart, since a write's reply may be stored, and so would put the whole fleet in Redis's log at each beat.
    const all = await redis.hgetall(globalKeys.fleet);
    for (const [id, member] of Object.entries(this.members)) if (!(id in all)) this.emit('departed', member);
    this.members = Object.fromEntries(Object.entries(all).map(([id, json]) => [id, JSON.parse(json)]));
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
