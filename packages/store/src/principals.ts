import { createHash } from 'node:crypto';
import {
  ADMIN,
  type Config,
  forbidden,
  invalid,
  KEY_REUSED,
  type Principal,
  QUEUE_PRINCIPAL_ID,
  queuePrincipal,
  refuse,
} from '@brood/shared';
import type { StoreContext } from './context.ts';
import { agendaMember } from './encode-effects.ts';
import { globalKeys } from './keys.ts';
import { readJson, readJsonList } from './reader.ts';

export interface TokenRecord extends Principal {
  role?: string;
  createdAt: number;
  revokedAt?: number;
}

/** A token is 32 random bytes, so a plain hash keeps it as safe as a slow one would. */
export const hashToken = (token: string): string => createHash('sha256').update(token).digest('hex');

const isBuiltIn = (id: string): boolean => id === ADMIN.id || id === QUEUE_PRINCIPAL_ID;

function principalOf(record: TokenRecord | undefined): Principal | undefined {
  if (!record || record.revokedAt !== undefined) return undefined;
  const { role, createdAt, revokedAt, ...principal } = record;
  return principal;
}

/** The principals that have tokens. A name is never used twice, since what its holder made still bears it. */
export class Principals {
  readonly #context: StoreContext;

  constructor(context: StoreContext) {
    this.#context = context;
  }

  /** Stores the principal with the hash of its token. Doing the very same again changes nothing. */
  async create(principal: Omit<TokenRecord, 'createdAt'>, token: string): Promise<TokenRecord> {
    const { writer, fleet } = this.#context;
    const taken = invalid('name_taken', `name: "${principal.id}" is, or once was, another principal's.`);
    if (isBuiltIn(principal.id)) refuse(taken);
    const record: TokenRecord = { ...principal, createdAt: fleet.now() };
    const hash = hashToken(token);
    const { failed } = await writer.commit(
      [
        ['is', '0', 'HEXISTS', globalKeys.principals, principal.id],
        ['is', '0', 'HEXISTS', globalKeys.tokens, hash],
      ],
      [
        ['HSET', globalKeys.principals, principal.id, JSON.stringify(record)],
        ['HSET', globalKeys.tokens, hash, principal.id],
      ],
    );
    if (!failed) return record;
    const earlier = (await this.#findByToken(token)) ?? refuse(taken);
    const { createdAt, revokedAt, ...asked } = earlier;
    return JSON.stringify(asked) === JSON.stringify(principal) ? earlier : refuse(KEY_REUSED);
  }

  #find(id: string): Promise<TokenRecord | undefined> {
    return readJson(this.#context.read, 'HGET', globalKeys.principals, id);
  }

  async #findByToken(token: string): Promise<TokenRecord | undefined> {
    const id = await this.#context.read<string | null>('HGET', globalKeys.tokens, hashToken(token));
    return id === null ? undefined : this.#find(id);
  }

  async authenticate(token: string): Promise<Principal | undefined> {
    return principalOf(await this.#findByToken(token));
  }

  /** A principal with the rights that it has now, unless it has none. */
  async current(id: string, config: Config): Promise<Principal | undefined> {
    if (id === ADMIN.id) return ADMIN;
    return id === QUEUE_PRINCIPAL_ID ? queuePrincipal(config) : principalOf(await this.#find(id));
  }

  async list(): Promise<TokenRecord[]> {
    const all = await readJsonList<TokenRecord>(this.#context.read, 'HVALS', globalKeys.principals);
    return all.sort((a, b) => a.createdAt - b.createdAt);
  }

  /** Ends the token, and has its principal's runs cancelled. */
  async revoke(id: string): Promise<TokenRecord | undefined> {
    const record = await this.#find(id);
    if (!record) return undefined;
    record.revokedAt ??= this.#context.fleet.now();
    await this.#context.writer.write(
      ['HSET', globalKeys.principals, id, JSON.stringify(record)],
      ['enqueue', 'spawn-admission', agendaMember('revoke', id)],
    );
    return record;
  }

  /** For a request that may have been open for long since its token was checked. */
  async refuseIfRevoked(id: string): Promise<void> {
    if (await this.isRevoked(id)) refuse(forbidden('unauthorized', 'This token has been revoked.'));
  }

  async isRevoked(id: string): Promise<boolean> {
    return !isBuiltIn(id) && (await this.#find(id))?.revokedAt !== undefined;
  }
}
