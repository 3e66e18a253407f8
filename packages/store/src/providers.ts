// Throttles and permits, which hold a provider's limits across all executors. See lua/providers.lua.
import { isStale, type Model, type ProviderStatus, type Throttle, waitReasonOf } from '@brood/shared';
import type { StoreContext } from './context.ts';
import { agendaMember } from './encode-effects.ts';
import { globalKeys } from './keys.ts';
import { ignore } from './signals.ts';
import type { Write } from './writer.ts';

export interface Permit {
  /** The call is to be made this much later, so that calls are evenly spaced. */
  delayMs: number;
  release(): void;
}

const UNLIMITED: Permit = { delayMs: 0, release: ignore };

export class Providers {
  /** Called when a model that had no throttle gets one. */
  onThrottled?: (model: string) => void;
  readonly #context: StoreContext;
  /** As this process last heard of them. Each permit is checked against Redis's. */
  readonly #throttles = new Map<string, Throttle>();
  #permits = 0;

  constructor(context: StoreContext) {
    this.#context = context;
    context.signals.on('throttle', ({ model, throttle }) => this.#noteThrottle(model, throttle));
    context.signals.on('gap', () => this.loadThrottles().catch(ignore));
  }

  throttleOf(model: string): Throttle | undefined {
    return this.#throttles.get(model);
  }

  /** Reads them all, and drops those that are out of date. */
  async loadThrottles(): Promise<ReadonlyMap<string, Throttle>> {
    const pairs = await this.#context.read<string[]>('HGETALL', globalKeys.throttles);
    this.#throttles.clear();
    for (let at = 0; at < pairs.length; at += 2) {
      const [model = '', json = ''] = pairs.slice(at, at + 2);
      const throttle: Throttle = JSON.parse(json);
      if (isStale(throttle, this.#context.fleet.now())) this.#replaceThrottle(model, json, undefined).catch(ignore);
      else this.#throttles.set(model, throttle);
    }
    return this.#throttles;
  }

  async updateThrottle(model: string, decide: (before: Throttle | undefined, now: number) => Throttle | undefined) {
    for (;;) {
      const json = (await this.#context.read<string | null>('HGET', globalKeys.throttles, model)) ?? '';
      const now = this.#context.fleet.now();
      const stored: Throttle | undefined = json ? JSON.parse(json) : undefined;
      if (await this.#replaceThrottle(model, json, decide(stored && !isStale(stored, now) ? stored : undefined, now)))
        return;
    }
  }

  /** Resolves to whether the stored throttle was still `json`. */
  async #replaceThrottle(model: string, json: string, after: Throttle | undefined): Promise<boolean> {
    const { writer, signals } = this.#context;
    const before: Throttle | undefined = json ? JSON.parse(json) : undefined;
    const hasChanged = after?.since !== before?.since || after?.resumeAt !== before?.resumeAt;
    const writes: Write[] = [
      after ? ['HSET', globalKeys.throttles, model, JSON.stringify(after)] : ['HDEL', globalKeys.throttles, model],
    ];
    // Calls that were given a time at the old rate ask again.
    if (after?.since !== before?.since) writes.push(['HDEL', globalKeys.callTimes, model]);
    writes.push(['wakeForProvider', model.slice(0, model.indexOf('/'))]);
    const { failed } = await writer.commit([['is', json, 'HGET', globalKeys.throttles, model]], writes);
    if (failed) return false;
    this.#noteThrottle(model, after);
    if (hasChanged || after?.cause !== before?.cause) signals.broadcast({ type: 'throttle', model, throttle: after });
    return true;
  }

  #noteThrottle(model: string, throttle: Throttle | undefined): void {
    const isNew = !this.#throttles.has(model);
    if (!throttle) return void this.#throttles.delete(model);
    this.#throttles.set(model, throttle);
    if (isNew) this.onThrottled?.(model);
  }

  /** There is none if the run would have to wait. A model with no limit, set or learned, costs no round trip. */
  async acquire({ ref, provider }: Model, runId: string): Promise<Permit | undefined> {
    const { writer, processId } = this.#context;
    const { id, maxConcurrent: limit = 0 } = provider;
    if (limit === 0 && !this.#throttles.has(ref)) return UNLIMITED;
    const permit = `${processId}:${++this.#permits}`;
    const delayMs = await writer.write<number | false>(['acquire', id, ref, runId, permit, limit]);
    if (delayMs === false) return undefined;
    const release = () => writer.write(['HDEL', globalKeys.permits(id), permit], ['wakeForProvider', id]).catch(ignore);
    return { delayMs, release: limit === 0 ? ignore : release };
  }

  /** Each model that is throttled, or that runs are waiting for. */
  async statuses(): Promise<ProviderStatus[]> {
    const { read } = this.#context;
    const [throttles, awaited] = await Promise.all([this.loadThrottles(), this.#awaitedModels()]);
    const statusOf = async (model: string): Promise<ProviderStatus> => {
      const throttle = throttles.get(model);
      const callsPerSecond = throttle?.phase === 'limited' ? 1000 / throttle.intervalMs : undefined;
      const waiting = await read<number>('SCARD', globalKeys.providerQueued(model));
      return { model, ...waitReasonOf(throttle), since: throttle?.since, callsPerSecond, waiting };
    };
    return Promise.all([...new Set([...throttles.keys(), ...awaited])].sort().map(statusOf));
  }

  /**
   * What was learned under other settings, such as an old key, no longer holds, and a run that waits may have another
   * model now. `fingerprint` stands for the settings that this process has.
   * `isChanged`: this process has just changed them, and until then may have learned things under the old ones.
   */
  async adoptSettings(fingerprint: string, isChanged = false): Promise<void> {
    const { read, writer } = this.#context;
    const known = await read<string | null>('GET', globalKeys.modelSettings);
    if (known === fingerprint && !isChanged) return;
    for (const model of [...(await this.loadThrottles()).keys()]) await this.updateThrottle(model, () => undefined);
    for (const model of await this.#awaitedModels()) {
      const runIds = await read<string[]>('SMEMBERS', globalKeys.providerQueued(model));
      const timers = globalKeys.timers('completion-announcer');
      await Promise.all(runIds.map((id) => writer.write(['ZADD', timers, 0, agendaMember('wake', id)])));
    }
    await writer.write(['SET', globalKeys.modelSettings, fingerprint]);
  }

  async #awaitedModels(): Promise<string[]> {
    const { read } = this.#context;
    const providers = await read<string[]>('HKEYS', globalKeys.awaitedProviders);
    return (await Promise.all(providers.map((id) => read<string[]>('SMEMBERS', globalKeys.awaitedModels(id))))).flat();
  }
}
