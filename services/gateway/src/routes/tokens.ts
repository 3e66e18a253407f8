import { createHmac, randomBytes } from 'node:crypto';
import { bearerOf } from '@brood/service';
import { createTokenSchema, notFound, parseOrRefuse, refuse, requireScope } from '@brood/shared';
import { idempotencyKeyHeader } from '../admission.ts';
import type { RequestContext, Route } from '../route.ts';

async function createToken(ctx: RequestContext): Promise<object> {
  const { store, principal, request } = ctx;
  requireScope(principal, 'operator.admin');
  const { name, ...rights } = parseOrRefuse(createTokenSchema, request.body);
  // A token is never stored, so a repeated request can get the same one only by deriving it again.
  const secret = createHmac('sha256', bearerOf(request)).update(idempotencyKeyHeader(ctx) ?? randomBytes(32));
  const token = `brood_${secret.digest('base64url')}`;
  return { ...(await store.principals.create(name, rights, token)), token };
}

export const tokenRoutes: Route[] = [
  {
    method: 'post',
    path: '/v1/tokens',
    summary: 'Create a principal, and get its token',
    body: createTokenSchema,
    status: 201,
    handle: createToken,
  },
  {
    method: 'get',
    path: '/v1/tokens',
    summary: 'List the principals that have a token or rights',
    async handle({ store, principal }) {
      requireScope(principal, 'operator.admin');
      return { tokens: await store.principals.list() };
    },
  },
  {
    method: 'delete',
    path: '/v1/tokens/:name',
    summary: "Revoke a token, and cancel its principal's runs",
    async handle({ store, principal, request }) {
      requireScope(principal, 'operator.admin');
      return (await store.principals.revoke(request.params.name ?? '')) ?? refuse(notFound('The token'));
    },
  },
];
