// Each data folder has files of its own to erase, which only an executor on it can reach. One that is down does so later.
import { DAY_MS, type Erasure } from '@brood/shared';
import type { StoreContext } from '../context.ts';
import { globalKeys } from '../keys.ts';
import type { Write } from '../writer.ts';
import { erasureKeys } from './keys.ts';

/** A data folder that no executor has used for so long is taken to be gone. */
const WAIT_FOR_FOLDER_MS = 365 * DAY_MS;

export class ErasedFolders {
  readonly #context: StoreContext;

  constructor(context: StoreContext) {
    this.#context = context;
  }

  /** Asks every data folder that has ever been used. */
  async requestClearing(erasures: Erasure[]): Promise<void> {
    const { read, writer, signals } = this.#context;
    const askFolder = async (id: string) => {
      if (!(await read('HEXISTS', globalKeys.foldersOfData(id), id))) return;
      const key = erasureKeys.ofFolder(id);
      const requests = erasures.map(({ id, principalId = '' }): Write => ['HSET', key, id, principalId]);
      await writer.write(...requests, ['PEXPIRE', key, WAIT_FOR_FOLDER_MS]);
    };
    await Promise.all((await read<string[]>('HKEYS', globalKeys.folders)).map(askFolder));
    signals.broadcast({ type: 'erased' });
  }

  /** Whether a live executor has yet to clear its folder. All are told again, in case one has missed the notice. */
  async isClearingPending(erasureId: string): Promise<boolean> {
    const { read, fleet, signals } = this.#context;
    const executors = [...fleet.profiles].filter(([id]) => fleet.members[id]?.services['run-executor'] !== undefined);
    const asked = executors.map(([, { folders }]) =>
      read('HEXISTS', erasureKeys.ofFolder(folders[0]?.id ?? ''), erasureId),
    );
    const isPending = (await Promise.all(asked)).includes(1);
    if (isPending) signals.broadcast({ type: 'erased' });
    return isPending;
  }

  /** Calls `listener` whenever there may be new requests, until the returned function is called. */
  onRequest(listener: () => void): () => void {
    const { signals } = this.#context;
    signals.on('erased', listener).on('gap', listener);
    return () => signals.off('erased', listener).off('gap', listener);
  }

  /** Does what a data folder was asked for. A principal's files are cleared only once, since it may soon have new ones. */
  async handleRequests(
    dataId: string,
    clear: { principal(id: string): Promise<void>; rest(): Promise<void> },
  ): Promise<void> {
    const { read, writer } = this.#context;
    const key = erasureKeys.ofFolder(dataId);
    const ids = await read<string[]>('HKEYS', key);
    if (ids.length === 0) return;
    for (const id of ids) {
      const principalId = await read<string | null>('HGET', key, id);
      if (!principalId) continue;
      await clear.principal(principalId);
      await writer.commit([['is', principalId, 'HGET', key, id]], [['HSET', key, id, '']]);
    }
    await clear.rest();
    await writer.write(...ids.map((id): Write => ['HDEL', key, id]));
  }
}
