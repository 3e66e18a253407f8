import * as announcer from '@brood/completion-announcer';
import * as executor from '@brood/run-executor';
import * as admission from '@brood/spawn-admission';
import { Process } from './process.ts';
import type { World } from './world.ts';

const SERVICES = { executor, admission, announcer };
const REPLICAS = 2;
const HEARTBEAT_MS = 500;

/** The services' processes: how they are notified of work, how they fail, and how the others notice. */
export class Fleet {
  /** Those that are alive, each with the name of its service and the promise of that service. */
  readonly #members = new Map<Process, { kind: string; service: Promise<{ stop(): Promise<void> }> }>();
  readonly #world: World;
  readonly #beats = new Set<number>();
  #launched = 0;

  constructor(world: World) {
    this.#world = world;
  }

  get processes(): Process[] {
    return [...this.#members.keys()];
  }

  get consumers() {
    return this.processes.flatMap(({ consumers }) => consumers);
  }

  start(): void {
    for (const kind of Object.keys(SERVICES)) for (let replica = 0; replica < REPLICAS; replica++) this.#launch(kind);
  }

  #launch(kind: string): void {
    const process = new Process(this.#world, `${kind}-${++this.#launched}`);
    const service = SERVICES[kind].start(process.context()).catch(this.#world.fail);
    this.#members.set(process, { kind, service });
  }

  holderOf(token: string): Process | undefined {
    return this.processes.find(({ name }) => token.startsWith(`${name}:`));
  }

  /** Notifies an agenda's service. Only the heartbeat makes up for a notification that is lost. */
  onReady(agenda: string): void {
    const { clock, random, faults } = this.#world;
    const notify = () => random.pick(this.consumers.filter((one) => one.agenda === agenda))?.look();
    for (let left = faults.copiesOf('job', agenda); left > 0; left--) clock.after(this.#world.latencyMs(), notify);
    this.onTimer(clock.now);
  }

  onTimer(at: number): void {
    const { clock } = this.#world;
    const beatAt = (Math.floor(Math.max(at, clock.now) / HEARTBEAT_MS) + 1) * HEARTBEAT_MS;
    if (this.#beats.has(beatAt)) return;
    this.#beats.add(beatAt);
    clock.after(beatAt - clock.now, () => this.#beat());
  }

  onRevoked(token: string, member: string): void {
    const { faults, random } = this.#world;
    const holder = this.holderOf(token);
    const isLate = holder && faults.strikes('late notice', `${holder.name} goes on with ${member}`);
    const tell = () => {
      for (const consumer of holder.consumers) consumer.revoke(token, member);
    };
    holder?.receive(tell, isLate ? random.spread(10, 3000) : undefined);
  }

  #beat(): void {
    const { db, clock, outside } = this.#world;
    this.#world.checkIfAtRest();
    for (const id of db.agendas.fireTimers(clock.now)) outside.onTimer(id);
    for (const consumer of this.consumers) consumer.look();
    if (db.agendas.byName.values().some(({ ready }) => ready.size > 0)) this.onTimer(clock.now);
  }

  /** A moment at which a process may come to harm. */
  endanger(process: Process, when: string): void {
    if (process.isDead || process.isFrozen) return;
    const strikes = (fault: string) => this.#world.faults.strikes(fault, process.name, when);
    if (strikes('crash')) this.crash(process);
    else if (strikes('freeze')) this.#freeze(process);
    else if (strikes('shutdown')) this.#shutDown(process);
  }

  crash(process: Process): void {
    const { clock, random } = this.#world;
    if (process.isDead) return;
    const { kind } = this.#members.get(process);
    const diedAt = clock.now;
    process.isDead = true;
    this.#members.delete(process);
    clock.after(random.spread(1, HEARTBEAT_MS), () => this.#evict(process, diedAt));
    clock.after(random.spread(1, 1000), () => this.#launch(kind));
  }

  #evict(process: Process, lastAlive: number): void {
    const { db, requests, trace } = this.#world;
    trace?.note(process.name, 'is taken for dead');
    process.isEvicted = true;
    db.agendas.evict(process.name, Math.floor(lastAlive));
    if (process.name.startsWith('admission')) requests.resendAll();
  }

  /** The lease is as short as chance makes it, so that a stale holder often wakes in the thick of things. */
  #freeze(process: Process): void {
    const { clock, random, trace } = this.#world;
    const [frozenAt, ms] = [clock.now, random.spread(10, 5000)];
    process.freeze();
    if (random.chance(0.7)) clock.after(ms * random.next(), () => this.#evict(process, frozenAt));
    clock.after(ms, () => {
      trace?.note(process.name, 'thaws');
      process.thaw();
    });
  }

  async #shutDown(process: Process): Promise<void> {
    await (await this.#members.get(process).service).stop();
    this.crash(process);
  }
}
