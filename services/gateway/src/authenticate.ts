import { timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { bearerOf, type ServiceContext } from '@brood/service';
import { ADMIN, forbidden, type Principal, refuse } from '@brood/shared';
import { hashToken, type TokenUse } from '@brood/store';

const ADMIN_TOKEN: TokenUse = { principal: ADMIN, generation: 0 };

/** Identifies a request's principal, and enforces its rate limit. */
export class Authenticator {
  readonly #context: ServiceContext;
  readonly #adminHash: Buffer;
  #second = 0;
  readonly #requestsThisSecond = new Map<string, number>();

  constructor(context: ServiceContext, adminToken: string) {
    this.#context = context;
    this.#adminHash = Buffer.from(hashToken(adminToken));
  }

  async authenticate(request: IncomingMessage): Promise<TokenUse> {
    const token = bearerOf(request);
    const isAdmin = timingSafeEqual(Buffer.from(hashToken(token)), this.#adminHash);
    const use = isAdmin ? ADMIN_TOKEN : token && (await this.#lookUp(token));
    if (!use) return refuse(forbidden('unauthorized', 'This needs a valid token, as "Authorization: Bearer TOKEN".'));
    this.#enforceRateLimit(use.principal);
    return use;
  }

  /** It may also be the admin token of another host. */
  async #lookUp(token: string): Promise<TokenUse | false> {
    const { store, admin } = this.#context;
    return (await store.principals.authenticate(token)) ?? ((await admin.accepts(token)) && ADMIN_TOKEN);
  }

  #enforceRateLimit({ id }: Principal): void {
    const second = Math.floor(performance.now() / 1000);
    if (second !== this.#second) this.#requestsThisSecond.clear();
    this.#second = second;
    const requests = (this.#requestsThisSecond.get(id) ?? 0) + 1;
    this.#requestsThisSecond.set(id, requests);
    const max = this.#context.config.gateway.maxRequestsPerSecond;
    if (requests > max)
      refuse(
        forbidden('rate_limited', `More than ${max} requests a second, the limit of gateway.maxRequestsPerSecond.`),
      );
  }
}
