// Which tokens are the admin's. `BROOD_TOKEN` is the only one where it is set. Otherwise each data folder has one that
// was generated, and every process accepts them all. Redis holds only hashes, and none of a token that a person chose.
import { timingSafeEqual } from 'node:crypto';
import { hashToken, type Store } from '@brood/store';
import { adminToken } from './data-folder.ts';

export class AdminAccess {
  readonly #store: Store;
  readonly #isChosen: boolean;
  readonly #load: () => Promise<string>;
  #token: string | undefined;

  /** The token is added to `secrets`, which the log hides. */
  constructor(store: Store, dataDir: string, env: NodeJS.ProcessEnv, secrets: Set<string>) {
    this.#store = store;
    this.#isChosen = Boolean(env.BROOD_TOKEN?.trim());
    this.#load = async () => {
      const token = await adminToken(dataDir, env);
      secrets.add(token);
      return token;
    };
  }

  /** This process's own. */
  async token(): Promise<string> {
    this.#token ??= await this.#load();
    return this.#token;
  }

  /** For a gateway: has the others accept its generated token, or with a chosen one revokes all that were generated. */
  async share(): Promise<void> {
    const { installation, folders } = this.#store;
    if (this.#isChosen) await installation.dropAdminTokens();
    else await installation.shareAdminToken(folders.dataId, await this.token());
  }

  async accepts(token: string): Promise<boolean> {
    const hash = hashToken(token);
    if (timingSafeEqual(Buffer.from(hash), Buffer.from(hashToken(await this.token())))) return true;
    if (this.#isChosen || !this.#store.isReady()) return false;
    return (await this.#store.installation.adminTokenHashes()).includes(hash);
  }

  /** A secret that all gateways share, and that changes with the admin's tokens. */
  async signingKey(): Promise<string> {
    const shared = this.#isChosen ? [] : await this.#store.installation.adminTokenHashes();
    return shared.sort().join() || this.token();
  }
}
