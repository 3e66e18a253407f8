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

  /** The first data folder that was given an id, and when. */
  async firstDataFolder(dataId: string): Promise<{ dataId: string; at: number }> {
    return JSON.parse(
      await this.#agreeOn('firstDataFolder', JSON.stringify({ dataId, at: this.#context.fleet.now() })),
    );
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
