// This process's way to the history database, which is opened when it is first needed.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { HistoryDatabase, HistoryReader, Redactions } from '@brood/history';
import { type HistoryBatch, HistoryUnavailable, logLimiter, messageOf } from '@brood/shared';
import type { StoreContext } from './context.ts';
import { globalKeys } from './keys.ts';
import { ignore } from './signals.ts';

const READ_TIMEOUT_MS = 5000;
const PROBE_EVERY_MS = 250;

type Location = { url: string } | { file: string };

/** No part of the URL is repeated, as it may hold a password. */
export function historyLocation(url: string | undefined, dataDir: string): Location {
  if (!url) return { file: join(dataDir, 'history.db') };
  if (/^postgres(ql)?:\/\//.test(url)) return { url };
  throw new Error(
    'the database URL must look like postgres://USER:PASSWORD@HOST:PORT/DATABASE. Leave it out to use SQLite in the data folder',
  );
}

export class History {
  readonly #context: StoreContext;
  readonly #location: Location;
  readonly #mayLog = logLimiter();
  #database: Promise<HistoryDatabase> | undefined;
  /** Set from a failed read until a probe succeeds. Reads fail at once meanwhile, so that nobody piles up behind them. */
  #outage: HistoryUnavailable | undefined;
  #recovery: Promise<void> | undefined;
  #isClosed = false;

  constructor(context: StoreContext, location: Location) {
    this.#context = context;
    this.#location = location;
  }

  /** Resolves to nothing if no database has been made yet. Throws `HistoryUnavailable`. */
  async read<T>(query: (reader: HistoryReader) => Promise<T>): Promise<T | undefined> {
    if (this.#outage) throw this.#outage;
    if (!this.#database && (await this.#isUnused())) return undefined;
    const { promise: timeout, reject } = Promise.withResolvers<never>();
    const timer = setTimeout(() => reject(new Error('it does not answer')), READ_TIMEOUT_MS);
    try {
      return await Promise.race([this.open().then(({ reader }) => query(reader)), timeout]);
    } catch (error) {
      const outage = this.#failure(error);
      if (!this.#outage) this.#recovery = this.#probeUntilUp(outage);
      throw outage;
    } finally {
      clearTimeout(timer);
    }
  }

  answer<T>(key: string): Promise<T | undefined> {
    return this.read((reader) => reader.answer(key, this.#context.fleet.now()) as Promise<T | undefined>);
  }

  /** Resolves when the present outage is over, and never if the store is closed first. */
  async whenAvailable(): Promise<void> {
    // A query may fail every time, although the database answers.
    await Promise.all([this.#recovery, sleep(PROBE_EVERY_MS, undefined, { ref: false })]);
    if (this.#isClosed) await new Promise(ignore);
  }

  /** Fences off every earlier writer. */
  beginEpoch(): Promise<number> {
    return this.#writing((database) => database.beginEpoch());
  }

  /** Resolves to whether `epoch` was still the latest. */
  write(epoch: number, batch: HistoryBatch): Promise<boolean> {
    return this.#writing((database) => database.write(epoch, batch, this.#context.fleet.now()));
  }

  /** Deletes some of the runs that ended before `time`, and resolves to whether there may be more. */
  async expireRuns(time: number): Promise<boolean> {
    if (!this.#database && (await this.#isUnused())) return false;
    return this.#writing((database) => database.expireRuns(time));
  }

  redact(redactions: Redactions): Promise<void> {
    return this.#writing((database) => database.redact(redactions));
  }

  /** Clears what deleted rows have left in the database's files. Resolves to what may stay, if anything. */
  async clearFreeSpace(signal: AbortSignal): Promise<string | undefined> {
    return (await this.open()).clearFreeSpace(signal);
  }

  open(): Promise<HistoryDatabase> {
    this.#database ??= this.#connect().catch((error) => {
      this.#database = undefined;
      throw error;
    });
    return this.#database;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#database?.then((database) => database.close(), ignore);
  }

  async #writing<T>(write: (database: HistoryDatabase) => Promise<T>): Promise<T> {
    return this.open()
      .then(write)
      .catch((error) => Promise.reject(this.#failure(error)));
  }

  async #isUnused(): Promise<boolean> {
    if ('url' in this.#location || existsSync(this.#location.file)) return false;
    return (await this.#context.read('EXISTS', globalKeys.database)) === 0;
  }

  /** Redis records which database has its history, so that a process with another cannot split it. */
  async #connect(): Promise<HistoryDatabase> {
    if (this.#isClosed) throw new Error('the store is closed');
    const database = await (await import('@brood/history')).openHistory(this.#location);
    const known = await this.#context.writer.write<string | false>([
      'SET',
      globalKeys.database,
      database.id,
      'NX',
      'GET',
    ]);
    if (!known || known === database.id) return database;
    await database.close();
    throw new Error(
      "it is not the one that has this Redis's history. Give every service the same data folder or BROOD_DATABASE_URL. " +
        `If that database is lost for good, delete the Redis key ${globalKeys.database} to start a new one`,
    );
  }

  #failure(cause: unknown): HistoryUnavailable {
    const error = new HistoryUnavailable(`the history database is not available: ${messageOf(cause)}`);
    const counts = !this.#isClosed && this.#mayLog('', performance.now());
    if (counts) this.#context.log.warn(counts, error.message);
    return error;
  }

  async #probeUntilUp(outage: HistoryUnavailable): Promise<void> {
    this.#outage = outage;
    while (this.#outage && !this.#isClosed) {
      try {
        await (await this.open()).epoch();
        this.#outage = undefined;
      } catch {
        await sleep(PROBE_EVERY_MS, undefined, { ref: false });
      }
    }
  }
}
