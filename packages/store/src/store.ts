import { randomBytes, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  backoffMs,
  Change,
  type Config,
  isFinal,
  isPaused,
  offersOf,
  type Run,
  type Session,
  type WORK_ITEMS,
  type WorkItemKind,
} from '@brood/shared';
import type { Redis } from 'ioredis';
import type { Logger } from 'pino';
import manifest from '../package.json' with { type: 'json' };
import { type Address, parseAddress } from './address.ts';
import { AdmissionRequests } from './admission-requests.ts';
import { Consumer, type ConsumerOptions, notifyService } from './agenda.ts';
import { Approvals } from './approvals.ts';
import { AuditLog } from './audit.ts';
import { bringBack, needsHistory } from './bring-back.ts';
import { Budgets } from './budgets.ts';
import { type Claim, ClaimLost } from './claim.ts';
import type { Conflict } from './commit.ts';
import { openConnection, whenReady } from './connection.ts';
import type { StoreContext } from './context.ts';
import { encodeChange } from './encode-change.ts';
import { Erasures } from './erasure/erasures.ts';
import { type ErasedData, erasedData } from './erasure/index.ts';
import { Events } from './events.ts';
import { Files } from './files.ts';
import { Fleet } from './fleet.ts';
import { FolderRegistry } from './folder-registry.ts';
import { History, historyLocation } from './history.ts';
import { Indexes } from './indexes.ts';
import { Installation } from './installation.ts';
import { type AgendaName, channels, publicQueuesPrefix, treeKeys } from './keys.ts';
import { migrate } from './migrate/index.ts';
import { Moves } from './moves.ts';
import { Needs } from './needs.ts';
import { Principals } from './principals.ts';
import { configIdOf, type Profile } from './profiles.ts';
import { PromptCaches } from './prompt-caches.ts';
import { Providers } from './providers.ts';
import { Queues } from './queues.ts';
import { createReader } from './reader.ts';
import { RecordCache } from './record-cache.ts';
import { Records } from './records.ts';
import { RollbackDetector } from './rollback-detector.ts';
import { RunCounts } from './run-counts.ts';
import { Schedules } from './schedules.ts';
import { SelfChecks } from './self-checks.ts';
import { checkServer, inspectServer } from './server.ts';
import { ignore, Signals } from './signals.ts';
import { StreamedTexts } from './streamed-text.ts';
import { Transcripts } from './transcripts.ts';
import { UsageSums } from './usage.ts';
import { Writer } from './writer.ts';

/** How long closing waits for a Redis that may be down. */
const CLOSE_TIMEOUT_MS = 1000;
const CONFLICT_RETRY = { minDelayMs: 1, maxDelayMs: 50 };

export interface StoreOptions {
  url: string;
  log: Logger;
  /** What the fleet calls this process. */
  name: string;
  config: Config;
  dataDir: string;
  /** PostgreSQL. Without it, history is in SQLite in the data folder. */
  databaseUrl?: string;
}

/** `unread` is how much mail the claimed run has after the commit. */
export type CommitResult = { conflict: Conflict } | { conflict?: undefined; unread: number };

type HandlersOf<Service> = {
  [Kind in WorkItemKind as (typeof WORK_ITEMS)[Kind] extends Service ? Kind : never]: (
    id: string,
    claim: Claim,
  ) => Promise<void>;
};

/** All stored state, and the messaging between the services. One to a process. */
export class Store {
  /** A reload replaces it, so work that must see one configuration throughout keeps the one that it began with. */
  config: Config;
  readonly fleet: Fleet;
  readonly needs: Needs;
  readonly folders: FolderRegistry;
  readonly installation: Installation;
  readonly queues: Queues;
  readonly records: Records;
  readonly indexes: Indexes;
  readonly counts: RunCounts;
  readonly history: History;
  readonly moves: Moves;
  readonly usage: UsageSums;
  readonly files: Files;
  readonly transcripts: Transcripts;
  readonly events: Events;
  readonly streamed: StreamedTexts;
  readonly admission: AdmissionRequests;
  readonly principals: Principals;
  readonly audit: AuditLog;
  readonly budgets: Budgets;
  readonly providers: Providers;
  readonly promptCaches: PromptCaches;
  readonly schedules: Schedules;
  readonly approvals: Approvals;
  readonly selfChecks: SelfChecks;
  readonly erasures: Erasures;
  readonly erased: ErasedData;
  onCommit?: (change: Change) => void;
  readonly #context: StoreContext;
  readonly #cache = new RecordCache();
  readonly #connections: Redis[];
  readonly #consumers = new Map<AgendaName, Consumer>();

  static readonly inspect = inspectServer;

  static async connect(options: StoreOptions): Promise<Store> {
    const address = parseAddress(options.url);
    const connections = [openConnection(address, options.log), openConnection(address, options.log)] as const;
    let store: Store | undefined;
    try {
      await Promise.all(connections.map(whenReady));
      await checkServer(connections[0], address);
      store = new Store(options, address, ...connections);
      await migrate(store, store.#context, connections[0], options.dataDir);
      await store.#context.signals.start();
      await Promise.all([store.fleet.start(), store.providers.loadThrottles()]);
      await store.configure(options.config);
      return store;
    } catch (error) {
      for (const connection of connections) connection.disconnect();
      await store?.history.close();
      throw error;
    }
  }

  private constructor(
    { log, name, config, dataDir, databaseUrl }: StoreOptions,
    { topology }: Address,
    redis: Redis,
    subscriber: Redis,
  ) {
    const processId = randomBytes(8).toString('hex');
    const queues = new Queues(redis, log, publicQueuesPrefix(topology === 'cluster'));
    const signals = new Signals(redis, subscriber, processId);
    const rollbacks = new RollbackDetector(redis, () => {
      log.warn('Redis has lost its latest writes, as in a failover; work goes on from what it still has');
      signals.emit('gap');
    });
    const writer = new Writer(redis, log, processId, rollbacks, (agenda) => {
      // A service in this process needs no job to tell it, which halves a round trip (docs/performance.md).
      if (!this.#consumers.get(agenda)?.offer()) notifyService(queues, agenda);
    });
    const fleet = new Fleet({
      redis,
      writer,
      signals,
      log,
      processId,
      name,
      leaseMs: config.executor.leaseSeconds * 1000,
    });
    const read = createReader(redis, log, rollbacks);
    const context = { processId, log, read, writer, rollbacks, signals, fleet, queues };
    this.#context = context;
    // After lost writes, a version can be reached again with other content.
    signals.on('gap', () => this.#cache.clear());
    this.#connections = [redis, subscriber];
    this.config = config;
    this.fleet = fleet;
    this.queues = queues;
    this.installation = new Installation(context);
    this.folders = new FolderRegistry(context, this.installation);
    this.needs = new Needs(fleet, this.folders);
    this.history = new History(context, historyLocation(databaseUrl, dataDir));
    this.moves = new Moves(context);
    this.usage = new UsageSums(context, this.history);
    this.records = new Records(read, this.history, this.#cache);
    this.counts = new RunCounts(read, this.history);
    this.indexes = new Indexes(read, this.records, this.history);
    this.files = new Files(read, this.history);
    this.transcripts = new Transcripts(context, this.history);
    this.events = new Events(context);
    this.streamed = new StreamedTexts(context);
    this.admission = new AdmissionRequests(context, this.needs);
    this.principals = new Principals(context, () => this.config);
    this.audit = new AuditLog(context, () => this.config);
    this.budgets = new Budgets(context, this.principals, this.usage);
    this.providers = new Providers(context);
    this.promptCaches = new PromptCaches(context);
    this.schedules = new Schedules(context, this.records);
    this.approvals = new Approvals(read, this.records);
    this.selfChecks = new SelfChecks(context);
    this.erasures = new Erasures(context);
    this.erased = erasedData(context, redis, this.history, this.transcripts);
    signals.on('erased', () => {
      this.#cache.clear();
      this.files.forgetCached();
    });
  }

  /** Puts a configuration in force, and tells the fleet. `onChange` is called at the very moment of the change. */
  async configure(
    config: Config,
    more: Partial<Omit<Profile, 'config'>> = {},
    onChange?: () => Promise<unknown>,
  ): Promise<void> {
    const status = { id: configIdOf(config, await this.installation.hashKey()), loadedAt: this.now() };
    this.config = config;
    const profile = { ...more, version: manifest.version, config: status, offers: offersOf(config) };
    await Promise.all([this.fleet.publish(profile), onChange?.()]);
  }

  isReady(): boolean {
    return this.#connections.every(({ status }) => status === 'ready');
  }

  /** The time, by the one clock that all processes share. */
  now(): number {
    return this.fleet.now();
  }

  change(): Change {
    return new Change(this.config, this.now(), randomUUID, this.#context.writer.departures);
  }

  /** Applies a change, all or nothing. With a claim, only while that claim is held. */
  async commit(change: Change, claim?: Claim): Promise<CommitResult> {
    if (needsHistory(change) && !(await bringBack(this, change))) return { conflict: 'record' };
    const commit = encodeChange(change, claim);
    this.events.encode(commit, change);
    const releases = change.effects.some((effect) => effect.type === 'deschedule' && effect.run.id === claim?.member);
    if (claim?.agenda === 'run-executor' && !releases) commit.write('LLEN', treeKeys.inbox(claim.member));

    const sent = this.#context.writer.commit<number>(commit.guards, commit.writes);
    // The take then shares the commit's round trip and disk sync, which saves a quarter of a child's round trip.
    if (commit.wakesAgenda) this.#consumers.get(commit.wakesAgenda)?.offer();
    const outcome = await sent;
    if (outcome.failed === undefined) {
      this.#cache.noteCommitted(change);
      if (claim && releases) claim.released = true;
      this.onCommit?.(change);
      return { unread: releases ? 0 : outcome.value };
    }
    const conflict = commit.conflicts[outcome.failed - 1] ?? 'record';
    if (conflict === 'record') this.#cache.forget(change);
    if (conflict !== 'watched') return { conflict };
    this.events.assumeWatched(change);
    return this.commit(change, claim);
  }

  /** Reads and decides in `decide`, commits, and does it all again if what it read has changed meanwhile. */
  async transact<T>(decide: (change: Change) => Promise<T>, claim?: Claim): Promise<T> {
    for (let attempt = 0; ; attempt++) {
      const change = this.change();
      const { count } = this.#context.rollbacks;
      const value = await decide(change);
      if (count !== this.#context.rollbacks.count) continue;
      if (change.isEmpty) return value;
      const { conflict } = await this.commit(change, claim);
      if (!conflict) return value;
      if (conflict === 'claim') throw new ClaimLost();
      if (attempt > 1) await sleep(backoffMs(attempt, CONFLICT_RETRY));
    }
  }

  /** A transaction on one session, under a claim. Resolves to whether the session was still there. */
  reviseSession(
    key: string,
    claim: Claim,
    decide: (change: Change, session: Session) => void | Promise<void>,
  ): Promise<boolean> {
    return this.transact(async (change) => {
      const session = await this.records.session(key);
      if (session) await decide(change, session);
      return session !== undefined;
    }, claim);
  }

  /** Joins the fleet as a replica of this service, and works through its agenda. */
  async consume(agenda: AgendaName, options: ConsumerOptions): Promise<Consumer> {
    const consumer = new Consumer(this.#context, this.needs, agenda, options);
    this.#consumers.set(agenda, consumer);
    if (agenda === 'run-executor') this.streamed.serve(consumer.claims);
    await this.fleet.tick();
    return consumer;
  }

  handleWorkItems<Service extends AgendaName>(service: Service, slots: number, handlers: HandlersOf<Service>) {
    const work = (claim: Claim) => {
      const space = claim.member.indexOf(' ');
      const kind = claim.member.slice(0, space) as keyof HandlersOf<Service>;
      return (handlers[kind] as (id: string, claim: Claim) => Promise<void>)(claim.member.slice(space + 1), claim);
    };
    return this.consume(service, { slots, work });
  }

  /** The run once it is final, or as it stands when the time is up. */
  async awaitRun(known: Run, timeoutMs: number, signal?: AbortSignal): Promise<Run> {
    let run = known;
    const isDone = async () => {
      run = (await this.records.run(run.id)) ?? run;
      return isFinal(run);
    };
    if (!isFinal(run)) await this.#context.signals.until([channels.run(run.id)], isDone, timeoutMs, signal);
    return run;
  }

  /** Returns when `count` of these runs are final, one of them pauses, or the time is up. */
  async awaitRuns(ids: string[], count: number, timeoutMs: number, signal?: AbortSignal): Promise<void> {
    let [open, pausedAtFirst] = [ids, undefined as number | undefined];
    const isDone = async () => {
      const runs = (await this.records.runs(open)).filter((run) => !isFinal(run));
      const paused = runs.filter(isPaused).length;
      pausedAtFirst ??= paused;
      open = runs.map(({ id }) => id);
      return ids.length - open.length >= count || paused > pausedAtFirst;
    };
    await this.#context.signals.until(ids.map(channels.run), isDone, timeoutMs, signal);
  }

  async close(): Promise<void> {
    const leaving = Promise.all([this.fleet.leave(), this.queues.close(), this.history.close()]).catch(ignore);
    await Promise.race([leaving, sleep(CLOSE_TIMEOUT_MS, undefined, { ref: false })]);
    for (const connection of this.#connections) connection.disconnect();
  }
}
