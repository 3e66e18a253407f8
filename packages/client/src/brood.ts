import type {
  AuditEntry,
  BudgetView,
  ErasureOptions,
  PendingMessage,
  Principal,
  PushReceipt,
  RightsUpdate,
  RunSummary,
  RunView,
  SessionErasureOptions,
  SnapshotEvent,
  TreeEvent,
  UsageReport,
  WithdrawReceipt,
  WorktreeDiff,
  WorktreeView,
} from '@brood/shared';
import pMap from 'p-map';
import { Approvals } from './approvals.ts';
import { type AuditOptions, readAudit } from './audit.ts';
import { type ErasureHandle, erase, erasureHandle } from './erasure.ts';
import { BroodError, MapError } from './errors.ts';
import { jsonSchemaOf, type Retry, RunHandle, retryRun, type Spawned } from './handle.ts';
import { findRuns, type RunQuery, readRun, readUsage, type Time, timeParameter, type UsageOptions } from './history.ts';
import { Http, type Method, type RequestOptions } from './http.ts';
import { httpTracker, httpTransport, runPath, sessionPath } from './http-transport.ts';
import { Schedules } from './schedules.ts';
import type { Transport } from './transport.ts';
import type { Abortable, Done, ForGuest, RetryOptions, SpawnRequest, StartOptions } from './types.ts';

const DEFAULT_URL = 'http://127.0.0.1:7600';
/** Outlasts a restart, drain included. */
const DEFAULT_RETRY_FOR_MS = 60_000;
/** As many as one session's children run at once by default. */
const DEFAULT_CONCURRENCY = 8;
/** After one of these, every further input of a `map` would fail the same way. */
const FATAL_CODES = ['unreachable', 'unauthorized', 'bad_response', 'closed'];

export type BroodOptions = {
  /** How long to keep trying while Brood cannot be reached. */
  retryForMs?: number;
} & (
  | { url?: string; token?: string; redis?: undefined }
  /** The producer's Redis URL, which `brood info` prints. */
  | { redis: string; url?: undefined; token?: undefined }
);

export interface MapProgress<Input, Output> {
  /** Inputs that have ended, failed ones included. */
  finished: number;
  failed: number;
  total: number;
  /** The input that has just ended. */
  input: Input;
  outcome: PromiseSettledResult<Done<Output>>;
}

export interface MapOptions<Input, Output> extends Abortable {
  /** The most runs under way at once. Default: 8. */
  concurrency?: number;
  onProgress?(progress: MapProgress<Input, Output>): void;
}

export class Brood {
  /** Spawns that are repeated by a cron expression. */
  readonly schedules: Schedules;
  /** The tool calls and questions that wait for a person. */
  readonly approvals: Approvals;
  readonly #http: Http | undefined;
  readonly #transport: Promise<Transport>;

  constructor({ url, token, redis, retryForMs = DEFAULT_RETRY_FOR_MS }: BroodOptions = {}) {
    if (redis === undefined) {
      const { BROOD_URL, BROOD_TOKEN } = process.env;
      this.#http = new Http(url || BROOD_URL || DEFAULT_URL, (token ?? BROOD_TOKEN)?.trim(), retryForMs);
      this.#transport = Promise.resolve(httpTransport(this.#http));
    } else if (/^rediss?:\/\//.test(redis) && URL.canParse(redis)) {
      this.#transport = import('./redis-transport.ts').then((module) => new module.RedisTransport(redis, retryForMs));
    } else {
      throw new BroodError('invalid_options', 'redis must look like redis://USER:PASSWORD@HOST:PORT.');
    }
    this.approvals = new Approvals(this.#transport, () => this.#overHttp());
    this.schedules = new Schedules(this.#transport, () => this.#overHttp());
  }

  /** A principal's cap for the day or the month, and what is spent and left. By default the caller's. */
  async budget(principal?: string): Promise<BudgetView> {
    const name = principal ?? (await this.request<{ id: string }>('GET', '/v1/me')).id;
    return this.request('GET', `/v1/principals/${encodeURIComponent(name)}/budget`);
  }

  /** Gives a principal a new token. Its earlier one works for `overlapSeconds` more, by default an hour. */
  rotateToken(
    name: string,
    { overlapSeconds, expiresAt }: { overlapSeconds?: number; expiresAt?: Time | null } = {},
  ): Promise<{ id: string; token: string; expiresAt?: number; retiring: { expiresAt: number }[] }> {
    const body = { overlapSeconds, expiresAt: expiresAt && timeParameter(expiresAt) };
    return this.request('POST', `/v1/tokens/${encodeURIComponent(name)}/rotate`, { body });
  }

  /** The record of admin actions, newest first. */
  audit(options: AuditOptions = {}): AsyncGenerator<AuditEntry> {
    return readAudit(this.#overHttp(), options);
  }

  /** Starts a task, and returns once Brood has durably accepted it. */
  async spawn<Output = unknown>(request: string | SpawnRequest<Output>): Promise<Spawned<Output>> {
    const asked: SpawnRequest<Output> = typeof request === 'string' ? { task: request } : request;
    const { idempotencyKey, outputSchema, ...fields } = asked;
    const transport = await this.#transport;
    const body = { ...fields, outputSchema: jsonSchemaOf(outputSchema) };
    const { receipt, tracker } = await transport.spawn(body, idempotencyKey);
    return Object.assign(new RunHandle(transport, tracker, outputSchema), { receipt });
  }

  /** Spawns a task and awaits its result. The signal cancels the run, since the caller has no handle to do that with. */
  async run<Output = unknown>(
    request: string | SpawnRequest<Output>,
    { signal }: Abortable = {},
  ): Promise<Done<Output>> {
    signal?.throwIfAborted();
    const handle = await this.spawn(request);
    try {
      return await handle.result({ signal });
    } catch (error) {
      if (signal?.aborted) await handle.cancel();
      throw error;
    }
  }

  /**
   * Runs a task for each input, and returns the results in the inputs' order. A failure does not stop the others:
   * once all have ended, a `MapError` holds every outcome.
   */
  async map<Input, Output = unknown>(
    inputs: Iterable<Input>,
    toRequest: (input: Input, index: number) => string | SpawnRequest<Output>,
    { concurrency = DEFAULT_CONCURRENCY, onProgress, signal }: MapOptions<Input, Output> = {},
  ): Promise<Done<Output>[]> {
    const all = [...inputs];
    const counts = { finished: 0, failed: 0, total: all.length };
    let fatalError: BroodError | undefined;
    const attempt = async (input: Input, index: number) =>
      fatalError ? Promise.reject(fatalError) : this.run(toRequest(input, index), { signal });

    const settle = async (input: Input, index: number) => {
      const [outcome] = await Promise.allSettled([attempt(input, index)]);
      counts.finished++;
      if (outcome.status === 'rejected') {
        counts.failed++;
        if (FATAL_CODES.includes(outcome.reason?.code)) fatalError = outcome.reason;
      }
      if (!signal?.aborted) onProgress?.({ ...counts, input, outcome });
      return outcome;
    };
    const outcomes = await pMap(all, settle, { concurrency });
    signal?.throwIfAborted();
    if (counts.failed > 0) throw new MapError(outcomes);
    return outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
  }

  /** Continues a run that failed, timed out or was cancelled, in a new run. A repeat gets the same new run. */
  async retry(runId: string, options: RetryOptions = {}): Promise<Retry> {
    return retryRun(await this.#transport, runId, options);
  }

  /** Opens a root session, a lasting conversation, with its first message. HTTP only. */
  async start(message: string, { idempotencyKey, ...options }: StartOptions = {}): Promise<RunHandle> {
    const body = { message, ...options };
    return this.#handleOf(await this.request('POST', '/v1/sessions', { body, idempotencyKey }));
  }

  /** The messages that a session has accepted and not read yet, in the order in which it will. HTTP only. */
  async pending(sessionKey: string): Promise<PendingMessage[]> {
    return (await this.request<{ messages: PendingMessage[] }>('GET', `${sessionPath(sessionKey)}/pending`)).messages;
  }

  /** Takes back a message that has not been read yet. */
  async withdraw(sessionKey: string, messageId: string, options: ForGuest = {}): Promise<WithdrawReceipt> {
    return (await this.#transport).withdraw(sessionKey, messageId, options);
  }

  /** A handle on a run that already exists. HTTP only. */
  async attach(runId: string): Promise<RunHandle> {
    return this.#handleOf(await this.getRun(runId));
  }

  /** The present state of a session and all below it, which a `snapshot` event ends, and then their events. HTTP only. */
  async *events(sessionKey: string, { signal }: Abortable = {}): AsyncGenerator<TreeEvent | SnapshotEvent> {
    for await (const { data } of this.#overHttp().stream(`${sessionPath(sessionKey)}/events`, signal))
      yield JSON.parse(data);
  }

  /** A run as it stands. HTTP only. */
  async getRun(runId: string, { wholeTask }: { wholeTask?: boolean } = {}): Promise<RunView> {
    return readRun(this.#overHttp(), runId, wholeTask);
  }

  /** The runs that match, newest first, read a page at a time. HTTP only. */
  runs(query: RunQuery = {}): AsyncGenerator<RunSummary> {
    return findRuns(this.#overHttp(), query);
  }

  /** Cancels and erases a run, with its retries and descendants. What it spent stays counted. */
  deleteRun(runId: string, options: ErasureOptions & ForGuest = {}): Promise<ErasureHandle> {
    return erase(this.#transport, { job: ['deleteRun', { runId }], path: runPath(runId), options });
  }

  /** Erases a session, with its runs and all sessions below it. */
  deleteSession(sessionKey: string, options: SessionErasureOptions & ForGuest = {}): Promise<ErasureHandle> {
    const path = `/v1/sessions/${encodeURIComponent(sessionKey)}` as const;
    return erase(this.#transport, { job: ['deleteSession', { sessionKey }], path, options });
  }

  /** Erases all of a principal's work and files. Its token and its rights stay. */
  deletePrincipalData(principal: string, options: ErasureOptions = {}): Promise<ErasureHandle> {
    const path = `/v1/principals/${encodeURIComponent(principal)}/data` as const;
    return erase(this.#transport, { job: ['deletePrincipalData', { principal }], path, options });
  }

  /** A handle on an erasure that was asked for earlier. */
  erasure(erasureId: string): ErasureHandle {
    return erasureHandle(this.#transport, erasureId);
  }

  /** Sums runs, tokens and cost, by whole days in UTC. HTTP only. */
  async usage(options: UsageOptions = {}): Promise<UsageReport> {
    return readUsage(this.#overHttp(), options);
  }

  /** The worktrees that hold a run's work: its own, or else the topmost ones below it. HTTP only. */
  async worktrees(runId: string): Promise<WorktreeView[]> {
    return (await this.request<{ worktrees: WorktreeView[] }>('GET', `${runPath(runId)}/worktrees`)).worktrees;
  }

  /** The changes in those worktrees, one patch after another. HTTP only. */
  diff(runId: string): Promise<WorktreeDiff> {
    return this.request('GET', `${runPath(runId)}/diff`);
  }

  /** Pushes the branch of a session that works on a clone to where that was cloned from. HTTP only. */
  push(sessionKey: string): Promise<PushReceipt> {
    return this.request('POST', `${sessionPath(sessionKey)}/worktree/push`);
  }

  /** Changes a principal's role or rights, whether or not it has a token. `null` takes a field away. HTTP only. */
  setRights(principal: string, rights: RightsUpdate): Promise<Principal> {
    return this.request('PATCH', `/v1/principals/${encodeURIComponent(principal)}`, { body: rights });
  }

  /** Calls any JSON route, with the same retries and errors. HTTP only. */
  async request<Answer>(method: Method, path: `/${string}`, options?: RequestOptions): Promise<Answer> {
    return this.#overHttp().request(method, path, options);
  }

  /** Ends every wait, and over Redis closes the connection. Runs go on. */
  async close(): Promise<void> {
    (await this.#transport).close();
  }

  async #handleOf({ runId, sessionKey }: Pick<RunView, 'runId' | 'sessionKey'>): Promise<RunHandle> {
    return new RunHandle(await this.#transport, httpTracker(this.#overHttp(), runId, sessionKey));
  }

  #overHttp(): Http {
    if (this.#http) return this.#http;
    throw new BroodError(
      'unsupported',
      'A producer can only spawn, send, withdraw, cancel, retry, decide approvals and change schedules. Use new Brood({ url, token }).',
    );
  }
}
