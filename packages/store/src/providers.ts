// Permits to call a model, which hold a provider's limits across all executors. See lua/providers.lua.
import { type Model, type ProviderStatus, troubleOf } from '@brood/shared';
import type { StoreContext } from './context.ts';
import { choreMember } from './encode-effects.ts';
import { globalKeys } from './keys.ts';
import { ignore } from './signals.ts';
import { Throttles } from './throttles.ts';

export interface Permit {
  /** The call is to be made this much later, so that calls are evenly spaced. */
  delayMs: number;
  release(): void;
}

const UNLIMITED: Permit = { delayMs: 0, release: ignore };

export class Providers {
  readonly throttles: Throttles;
  readonly #context: StoreContext;
  #permits = 0;

  constructor(context: StoreContext) {
    this.#context = context;
    this.throttles = new Throttles(context);
  }

  /** There is none if the run would have to wait. A model with no limit, set or learned, costs no round trip. */
  async acquire({ ref, provider }: Model, runId: string): Promise<Permit | undefined> {
    const { writer, processId } = this.#context;
    const { id, maxConcurrent: limit = 0 } = provider;
    await this.throttles.reported(ref);
    if (limit === 0 && !this.throttles.of(ref)) return UNLIMITED;
    const permit = `${processId}:${++this.#permits}`;
    const delayMs = await writer.write<number | false>(['acquire', id, ref, runId, permit, limit]);
    if (delayMs === false) return undefined;
    const release = async () => {
      // Or the next in the queue would call a provider that has just refused.
      await this.throttles.reported(ref);
      await writer.write(['HDEL', globalKeys.permits(id), permit], ['wakeForProvider', id]);
    };
    return { delayMs, release: limit === 0 ? ignore : () => void release().catch(ignore) };
  }

  /** Each model that is throttled, or that runs are waiting for. */
  async statuses(): Promise<ProviderStatus[]> {
    const { read } = this.#context;
    const [throttles, awaited] = await Promise.all([this.throttles.load(), this.#awaitedModels()]);
    const statusOf = async (model: string): Promise<ProviderStatus> => {
      const throttle = throttles.get(model);
      const callsPerSecond = throttle?.phase === 'limited' ? 1000 / throttle.intervalMs : undefined;
      const waiting = await read<number>('SCARD', globalKeys.providerQueued(model));
      return { model, ...troubleOf(throttle), since: throttle?.since, callsPerSecond, waiting };
    };
    return Promise.all([...new Set([...throttles.keys(), ...awaited])].sort().map(statusOf));
  }

  /**
   * What was learned under other settings, such as an old key, no longer holds, and a run that waits may have another
   * model now. `fingerprint` stands for the settings that this process has.
   */
  async adoptSettings(fingerprint: string): Promise<void> {
    const { read, writer } = this.#context;
    const known = await read<string | null>('GET', globalKeys.modelSettings);
    if (known === fingerprint) return;
    await this.throttles.clear();
    for (const model of await this.#awaitedModels()) {
      const runIds = await read<string[]>('SMEMBERS', globalKeys.providerQueued(model));
      const timers = globalKeys.timers('completion-announcer');
      await Promise.all(runIds.map((id) => writer.write(['ZADD', timers, 0, choreMember('wake', id)])));
    }
    await writer.write(['SET', globalKeys.modelSettings, fingerprint]);
  }

  async #awaitedModels(): Promise<string[]> {
    const { read } = this.#context;
    const providers = await read<string[]>('HKEYS', globalKeys.awaitedProviders);
    return (await Promise.all(providers.map((id) => read<string[]>('SMEMBERS', globalKeys.awaitedModels(id))))).flat();
  }
}
