// Which requests are admin actions. Every route that changes something is recorded, unless it is listed here as everyday work.
import { bearerOf } from '@brood/service';
import { type AuditEntry, fieldsOf, idSchema, isGuest, isRunId, sessionKeySchema } from '@brood/shared';
import type { RequestContext, Route } from './route.ts';

/** These are recorded only when they act on another principal's work. */
const EVERYDAY = new Set([
  '/mcp',
  '/v1/spawns',
  '/v1/sessions',
  '/v1/sessions/:key/messages',
  '/v1/channels/:id/messages',
  '/v1/tools/:name',
  '/v1/runs/:id/cancel',
]);

/** Fields of a body that name something, and those that hold rights or settings. None holds a secret or a user's text. */
const ID_FIELDS = ['id', 'role', 'principal'];
const SETTINGS = [
  ...['scopes', 'models', 'agents', 'projects', 'workspace', 'deliverTo', 'budget', 'expiresAt'],
  ...['overlapSeconds', 'decision'],
];

/** A back end starts work for its customers all day, which would push everything else out of the record. */
const REPEAT_AFTER_MS = 3600_000;

const MAX_ID_CHARS = 256;

/** A token may be given by mistake where its name belongs. */
const safe = (id: string, ownToken: string): string =>
  id
    .replaceAll(ownToken, '[token]')
    .replace(/brood_[\w-]{20,}/g, '[token]')
    .slice(0, MAX_ID_CHARS);

/** The sessions and runs that a request names, those in a tool's arguments included. */
function workNamedBy({ path }: Route, { params, body }: RequestContext['request']) {
  const fields = fieldsOf(body);
  const args = fieldsOf(fields.args ?? fieldsOf(fields.params).arguments);
  const sessionKeys = [params.key, fields.requesterSessionKey, fields.sessionKey, args.sessionKey];
  const runIds = [path.startsWith('/v1/runs/') && params.id, args.runId];
  return {
    sessionKeys: sessionKeys.flatMap((key) => (key ? (sessionKeySchema.safeParse(key).data ?? []) : [])),
    runIds: runIds.filter((id): id is string => typeof id === 'string' && isRunId(id)),
  };
}

/** The first of them that is another principal's. */
async function othersWork(route: Route, { store, principal, request }: RequestContext) {
  const { sessionKeys, runIds } = workNamedBy(route, request);
  const [sessions, runs] = await Promise.all([store.records.sessions(sessionKeys), store.records.summaries(runIds)]);
  const work: { owner: string; target: AuditEntry['target'] }[] = [
    ...sessions.map(({ key, principalId }) => ({ owner: principalId, target: { key } })),
    ...runs.map(({ id, spec }) => ({ owner: spec.authority.principal.id, target: { id } })),
  ];
  return work.find(({ owner }) => owner !== principal.id);
}

export class Auditor {
  readonly #recentlyActedFor = new Set<string>();
  #forgetAt = 0;

  /** Has the route handle a request, and records that if it is an admin action. A guest can do none. */
  handle(route: Route, ctx: RequestContext): Promise<object | undefined> {
    return route.method === 'get' || isGuest(ctx.principal) ? route.handle(ctx) : this.#handleChange(route, ctx);
  }

  async #handleChange(route: Route, ctx: RequestContext): Promise<object | undefined> {
    const { store, principal, request } = ctx;
    const { method, path } = route;
    const body = fieldsOf(request.body);
    const action = `${method.toUpperCase()} ${path}`;
    const others = await othersWork(route, ctx);
    const isEveryday = method === 'post' && EVERYDAY.has(path);
    if (isEveryday && !others && !this.#isNewlyActingFor(ctx, action, body.principal)) return route.handle(ctx);

    const named = [...ID_FIELDS, ...(path === '/v1/tokens' ? ['name'] : [])].flatMap((field) => {
      const id = idSchema.safeParse(body[field] ?? request.query[field]).data;
      return id ? [[field, id] as const] : [];
    });
    const ids = Object.entries({ ...others?.target, ...Object.fromEntries(named), ...request.params });
    const target = Object.fromEntries(ids.map(([field, id]) => [field, safe(String(id), bearerOf(request))]));
    const given = [...SETTINGS, ...(/^\/v1\/(tokens|principals)/.test(path) ? ['tools'] : [])].filter((f) => f in body);
    const settings = given.length > 0 && !isEveryday ? Object.fromEntries(given.map((f) => [f, body[f]])) : undefined;
    const entry = { actor: principal.id, action, target, owner: others?.owner };
    return store.audit.record(entry, () => route.handle(ctx), { settings });
  }

  #isNewlyActingFor({ store, principal }: RequestContext, action: string, guest: unknown): boolean {
    if (guest === undefined || guest === principal.id || !idSchema.safeParse(guest).success) return false;
    if (store.now() >= this.#forgetAt) {
      this.#recentlyActedFor.clear();
      this.#forgetAt = store.now() + REPEAT_AFTER_MS;
    }
    const { size } = this.#recentlyActedFor;
    return this.#recentlyActedFor.add(`${principal.id} ${action} ${guest}`).size > size;
  }
}
