import { createHash } from 'node:crypto';
import { ADMIN, forbidden, invalid, KEY_REUSED, type Principal, QUEUE_PRINCIPAL_ID, refuse } from '@brood/shared';
import { choreMember } from './encode-effects.ts';
import { globalKeys } from './keys.ts';
import type { Link } from './link.ts';

export interface TokenRecord extends Principal {
  role?: string;
  createdAt: number;
  revokedAt?: number;
}

/** A token is 32 random bytes, so a plain hash keeps it as safe as a slow one would. */
export const hashToken = (token: string): string => createHash('sha256').update(token).digest('hex');

const isBuiltIn = (id: string): boolean => id === ADMIN.id || id === QUEUE_PRINCIPAL_ID;

/** The principals that have tokens. A name is never used twice, since what its holder made still bears it. */
export class Principals {
  readonly #link: Link;

  constructor(link: Link) {
    this.#link = link;
  }

  /** Stores the principal with the hash of its token. Doing the very same again changes nothing. */
  async create(principal: Omit<TokenRecord, 'createdAt'>, token: string): Promise<TokenRecord> {
    const { read, writer, fleet } = this.#link;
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
    const earlier =
      (await this.#find((await read<string | null>('HGET', globalKeys.tokens, hash)) ?? '')) ?? refuse(taken);
    const same =
      JSON.stringify({ ...earlier, revokedAt: undefined }) ===
      JSON.stringify({ ...record, createdAt: earlier.createdAt });
    return same ? earlier : refuse(KEY_REUSED);
  }

  async #find(id: string): Promise<TokenRecord | undefined> {
    return JSON.parse((await this.#link.read<string | null>('HGET', globalKeys.principals, id)) ?? 'null') ?? undefined;
  }

  async authenticate(token: string): Promise<Principal | undefined> {
    const id = await this.#link.read<string | null>('HGET', globalKeys.tokens, hashToken(token));
    const record = id === null ? undefined : await this.#find(id);
    return record && record.revokedAt === undefined
      ? { id: record.id, scopes: record.scopes, models: record.models }
      : undefined;
  }

  async list(): Promise<TokenRecord[]> {
    const all: TokenRecord[] = (await this.#link.read<string[]>('HVALS', globalKeys.principals)).map((json) =>
      JSON.parse(json),
    );
    return all.sort((a, b) => a.createdAt - b.createdAt);
  }

  /** Ends the token, and has its principal's runs cancelled. */
  async revoke(id: string): Promise<TokenRecord | undefined> {
    const record = await this.#find(id);
    if (!record) return undefined;
    record.revokedAt ??= this.#link.fleet.now();
    await this.#link.writer.write(
      ['HSET', globalKeys.principals, id, JSON.stringify(record)],
      ['enqueue', 'spawn-admission', choreMember('revoke', id)],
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
