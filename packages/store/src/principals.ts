import { createHash } from 'node:crypto';
import {
  ADMIN,
  type Config,
  forbidden,
  GUEST_SCOPES,
  invalid,
  KEY_REUSED,
  notFound,
  type PeriodBudget,
  type Principal,
  QUEUE_PRINCIPAL_ID,
  queuePrincipal,
  refuse,
} from '@brood/shared';
import type { StoreContext } from './context.ts';
import { agendaMember } from './encode-effects.ts';
import { channels, globalKeys } from './keys.ts';
import {
  applyRightsChange,
  newGuest,
  principalIn,
  type RightsChange,
  type StoredPrincipal,
  type TokenRecord,
  withCurrentRights,
} from './principal-record.ts';
import { readJson, readJsonList } from './reader.ts';
import type { Notice } from './signals.ts';
import { expiryOf, type Rotation, rotated, whyRefused } from './token-generations.ts';
import type { Guard, Write } from './writer.ts';

export type { TokenRecord };

/** A token is 32 random bytes, so a plain hash keeps it as safe as a slow one would. */
export const hashToken = (token: string): string => createHash('sha256').update(token).digest('hex');

/** Who has sent a token, and which of that principal's tokens it is. */
export interface TokenUse {
  principal: Principal;
  generation: number;
  expiresAt?: number;
}

const isBuiltIn = (id: string): boolean => id === ADMIN.id || id === QUEUE_PRINCIPAL_ID;

function changeNotice(id: string): Write {
  const notice: Notice = { type: 'principal', id };
  return ['PUBLISH', channels.broadcast, JSON.stringify(notice)];
}

/** The principals that have a token or rights. A name is never used twice, since its holder's runs and sessions still have it as their owner. */
export class Principals {
  readonly #context: StoreContext;
  readonly #config: () => Config;

  constructor(context: StoreContext, config: () => Config) {
    this.#context = context;
    this.#config = config;
  }

  /** Gives a name its token, and stores that token's hash. Doing the very same again changes nothing. */
  async create(id: string, rights: RightsChange, token: string): Promise<TokenRecord> {
    const taken = invalid('name_taken', `name: "${id}" is, or once was, another principal's.`);
    if (isBuiltIn(id)) refuse(taken);
    const [hash, fingerprint] = [hashToken(token), hashToken(JSON.stringify([id, rights]))];
    for (;;) {
      // In this order, so that a copy of the request that has just made the record is found by its token.
      const before = await this.#find(id);
      const earlier = (await this.#findByToken(token))?.record;
      if (earlier)
        return earlier.fingerprint === fingerprint ? withCurrentRights(this.#config(), earlier) : refuse(KEY_REUSED);
      if (before && (before.hasToken !== false || before.revokedAt !== undefined)) refuse(taken);
      const record = { ...this.#changed(id, before, rights), hasToken: undefined, fingerprint };
      this.#refuseIfExpired(record);
      if (await this.#replace(before, record, [hash, id])) return withCurrentRights(this.#config(), record);
    }
  }

  /** Gives a principal a new token. Its runs and schedules go on. Doing the very same again changes nothing. */
  async rotate(id: string, rotation: Rotation, token: string): Promise<TokenRecord> {
    const fingerprint = hashToken(JSON.stringify([id, rotation]));
    for (;;) {
      const before = await this.#find(id);
      const earlier = await this.#findByToken(token);
      if (earlier?.record && earlier.fingerprint === fingerprint)
        return withCurrentRights(this.#config(), earlier.record);
      if (earlier) refuse(KEY_REUSED);
      if (!before || before.hasToken === false) return refuse(notFound('The token'));
      if (before.revokedAt !== undefined) refuse(forbidden('revoked', `The access of ${id} has been revoked.`));
      const record = rotated(before, rotation, this.#context.fleet.now());
      this.#refuseIfExpired(record);
      if (await this.#replace(before, record, [hashToken(token), `${id} ${record.generation} ${fingerprint}`]))
        return withCurrentRights(this.#config(), record);
    }
  }

  #refuseIfExpired({ expiresAt }: StoredPrincipal): void {
    if (expiresAt !== undefined && expiresAt <= this.#context.fleet.now())
      refuse(invalid('invalid_request', `expiresAt: ${new Date(expiresAt).toISOString()} has passed already.`));
  }

  /** Changes a name's rights, for the runs that are admitted from now on. */
  async update(id: string, rights: RightsChange): Promise<TokenRecord> {
    if (isBuiltIn(id)) refuse(invalid('invalid_request', `The rights of "${id}" cannot be changed in this way.`));
    for (;;) {
      const before = await this.#find(id);
      if (before?.revokedAt !== undefined) refuse(forbidden('revoked', `The access of ${id} has been revoked.`));
      const record = this.#changed(id, before, rights);
      const [had, has] = [before?.scopes ?? GUEST_SCOPES, record.scopes].map((scopes) => scopes.toSorted().join(', '));
      if (had !== has) refuse(invalid('invalid_request', `role: must have the scopes that ${id} has, ${had}.`));
      if (await this.#replace(before, record)) return withCurrentRights(this.#config(), record);
    }
  }

  #changed(id: string, before: StoredPrincipal | undefined, rights: RightsChange): StoredPrincipal {
    return applyRightsChange(this.#config(), before ?? newGuest(id, this.#context.fleet.now()), rights);
  }

  /** Resolves to false if the record is no longer `before`, or the token is taken. */
  async #replace(
    before: StoredPrincipal | undefined,
    record: StoredPrincipal,
    token?: [hash: string, entry: string],
  ): Promise<boolean> {
    const guards: Guard[] = [['is', JSON.stringify(before) ?? '', 'HGET', globalKeys.principals, record.id]];
    const writes: Write[] = [
      ['HSET', globalKeys.principals, record.id, JSON.stringify(record)],
      changeNotice(record.id),
    ];
    if (token) {
      guards.push(['is', '0', 'HEXISTS', globalKeys.tokens, token[0]]);
      writes.push(['HSET', globalKeys.tokens, ...token]);
    }
    return !(await this.#context.writer.commit(guards, writes)).failed;
  }

  #principalOf(record: StoredPrincipal | undefined): Principal | undefined {
    return record && record.revokedAt === undefined
      ? principalIn(withCurrentRights(this.#config(), record))
      : undefined;
  }

  #find(id: string): Promise<StoredPrincipal | undefined> {
    return readJson(this.#context.read, 'HGET', globalKeys.principals, id);
  }

  async #findOrGuest(id: string): Promise<StoredPrincipal> {
    return (await this.#find(id)) ?? newGuest(id, 0);
  }

  async #findByToken(token: string) {
    const entry = await this.#context.read<string | null>('HGET', globalKeys.tokens, hashToken(token));
    if (entry === null) return undefined;
    const [id = '', generation = 0, fingerprint] = entry.split(' ');
    return { record: await this.#find(id), generation: Number(generation), fingerprint };
  }

  /** Refuses a token that no longer works, and says when it will stop. */
  #check(record: StoredPrincipal | undefined, generation: number): number | undefined {
    const refusal = whyRefused(record, generation, this.#context.fleet.now());
    return refusal ? refuse(refusal) : record && expiryOf(record, generation);
  }

  /** Resolves to nothing for a token that is not known, and refuses one that no longer works. */
  async authenticate(token: string): Promise<TokenUse | undefined> {
    const { record, generation = 0 } = (await this.#findByToken(token)) ?? {};
    const principal = this.#principalOf(record);
    return principal && { principal, generation, expiresAt: this.#check(record, generation) };
  }

  /** The same check, for what has been open since a token was accepted. */
  async recheck(id: string, generation: number): Promise<number | undefined> {
    return isBuiltIn(id) ? undefined : this.#check(await this.#find(id), generation);
  }

  /** Without an id, any principal may have changed. */
  onChange(listener: (id?: string) => void): void {
    this.#context.signals.on('principal', ({ id }) => listener(id)).on('gap', listener);
  }

  /** Keeps a cookie, by its signature, from working again before it would have expired. */
  async signOut(signature: string, until: number): Promise<void> {
    await this.#context.writer.write(['SET', globalKeys.signedOut(signature), '1', 'PXAT', String(until)]);
  }

  async isSignedOut(signature: string): Promise<boolean> {
    return (await this.#context.read('EXISTS', globalKeys.signedOut(signature))) === 1;
  }

  /** A principal with the rights that it has now, unless it is revoked. A name that is not on record is a guest. */
  async current(id: string, config: Config): Promise<Principal | undefined> {
    if (id === ADMIN.id) return ADMIN;
    return id === QUEUE_PRINCIPAL_ID ? queuePrincipal(config) : this.#principalOf(await this.#findOrGuest(id));
  }

  /** A revoked principal's budget still holds for its runs, until they have been cancelled. */
  async budgetOf(id: string, config: Config): Promise<PeriodBudget | undefined> {
    if (isBuiltIn(id)) return (await this.current(id, config))?.budget;
    return withCurrentRights(config, await this.#findOrGuest(id)).budget;
  }

  /** A principal's rights, and whether it can still use them. */
  async rightsOf(id: string): Promise<{ rights: Principal; isActive: boolean }> {
    const current = await this.current(id, this.#config());
    if (current) return { rights: current, isActive: true };
    return {
      rights: principalIn(withCurrentRights(this.#config(), await this.#findOrGuest(id))),
      isActive: false,
    };
  }

  async list(): Promise<TokenRecord[]> {
    const all = await readJsonList<StoredPrincipal>(this.#context.read, 'HVALS', globalKeys.principals);
    return all.map((record) => withCurrentRights(this.#config(), record)).sort((a, b) => a.createdAt - b.createdAt);
  }

  /** Ends the token, and has its principal's runs cancelled. */
  async revoke(id: string): Promise<TokenRecord | undefined> {
    const record = await this.#find(id);
    if (!record) return undefined;
    record.revokedAt ??= this.#context.fleet.now();
    await this.#context.writer.write(
      ['HSET', globalKeys.principals, id, JSON.stringify(record)],
      ['enqueue', 'spawn-admission', agendaMember('revoke', id)],
      changeNotice(id),
    );
    return withCurrentRights(this.#config(), record);
  }

  /** For a request that may have been open for long since its token was checked. */
  async refuseIfRevoked(id: string): Promise<void> {
    if (await this.isRevoked(id)) refuse(forbidden('unauthorized', 'This token has been revoked.'));
  }

  async isRevoked(id: string): Promise<boolean> {
    return !isBuiltIn(id) && (await this.#find(id))?.revokedAt !== undefined;
  }
}
