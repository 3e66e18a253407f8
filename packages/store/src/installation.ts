// What all the hosts of one Brood must agree on, although they share no folder.
import { randomBytes } from 'node:crypto';
import type { StoreContext } from './context.ts';
import { globalKeys } from './keys.ts';
import { hashToken } from './principals.ts';

export class Installation {
  readonly #context: StoreContext;

  constructor(context: StoreContext) {
    this.#context = context;
  }

  /** The first id that is proposed stays. */
  id(proposed: string): Promise<string> {
    return this.#agreeOn('id', proposed);
  }

  /** Keys the hashes that the fleet shows. */
  hashKey(): Promise<string> {
    return this.#agreeOn('hashKey', randomBytes(24).toString('hex'));
  }

  /** When folders were first given ids. */
  async folderIdsSince(): Promise<number> {
    return Number(await this.#agreeOn('folderIdsSince', String(this.#context.fleet.now())));
  }

  /** The data folder of the first executor since then, which this process may propose to be its own. */
  async firstDataFolder(proposed?: string): Promise<string | undefined> {
    if (proposed) return this.#agreeOn('firstDataFolder', proposed);
    return (await this.#context.read<string | null>('HGET', globalKeys.installation, 'firstDataFolder')) ?? undefined;
  }

  #agreeOn(field: string, proposed: string): Promise<string> {
    const key = globalKeys.installation;
    return this.#context.writer.write(['HSETNX', key, field, proposed], ['HGET', key, field]);
  }

  /** Has every process accept the token that was generated in a data folder, in place of that folder's earlier one. */
  async shareAdminToken(dataId: string, token: string): Promise<void> {
    await this.#context.writer.write(['HSET', globalKeys.adminTokens, dataId, hashToken(token)]);
  }

  async dropAdminTokens(): Promise<void> {
    await this.#context.writer.write(['DEL', globalKeys.adminTokens]);
  }

  adminTokenHashes(): Promise<string[]> {
    return this.#context.read('HVALS', globalKeys.adminTokens);
  }
}
