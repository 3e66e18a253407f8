import { createHmac, randomBytes } from 'node:crypto';
import { bearerOf } from '@brood/service';
import { createTokenSchema, notFound, parseOrRefuse, refuse, requireScope, rotateTokenSchema } from '@brood/shared';
import { idempotencyKeyHeader } from '../admission.ts';
import type { RequestContext, Route } from '../route.ts';

/** A token is never stored, so a repeated request can get the same one only by deriving it again. */
function newToken(ctx: RequestContext): string {
  const secret = createHmac('sha256', bearerOf(ctx.request)).update(idempotencyKeyHeader(ctx) ?? randomBytes(32));
  return `brood_${secret.digest('base64url')}`;
}

async function createToken(ctx: RequestContext): Promise<object> {
  const { store, principal, request } = ctx;
  requireScope(principal, 'operator.admin');
  const { name, ...rights } = parseOrRefuse(createTokenSchema, request.body);
  const token = newToken(ctx);
  return { ...(await store.principals.create(name, rights, token)), token };
}

async function rotateToken(ctx: RequestContext): Promise<object> {
  const { store, principal, request } = ctx;
  requireScope(principal, 'operator.admin');
  const rotation = parseOrRefuse(rotateTokenSchema, request.body);
  const token = newToken(ctx);
  return { ...(await store.principals.rotate(request.params.name ?? '', rotation, token)), token };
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
    method: 'post',
    path: '/v1/tokens/:name/rotate',
    summary: 'Give a principal a new token; its work goes on, and its earlier token works for a while',
    body: rotateTokenSchema,
    handle: rotateToken,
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
