// A browser cannot send a bearer token when it follows a link, so an admin swaps theirs for a short-lived cookie.
import { createHmac, timingSafeEqual } from 'node:crypto';
import type { ServiceContext } from '@brood/service';
import { forbidden, refuse, requireScope } from '@brood/shared';
import type { Request, RequestHandler } from 'express';
import type { RequestContext } from '../route.ts';

export const BOARD_PATH = '/queues';
const COOKIE = 'brood_board';
const COOKIE_PATTERN = new RegExp(`(?:^|; )${COOKIE}=(([^;.]+)\\.(\\d+))\\.([\\w-]{43})(?:;|$)`);
const COOKIE_TTL_MS = 3600_000;

/** Where browsers find the board, which behind a proxy may be under a prefix. */
const publicBoardPath = ({ config }: ServiceContext): string =>
  new URL(config.gateway.publicUrl ?? 'http://localhost').pathname.replace(/\/$/, '') + BOARD_PATH;

const sign = async (context: ServiceContext, claim: string): Promise<string> =>
  createHmac('sha256', await context.admin.signingKey())
    .update(`${COOKIE} ${claim}`)
    .digest('base64url');

export async function grantBoardAccess(ctx: RequestContext): Promise<{ path: string }> {
  const { store, config, principal, response } = ctx;
  requireScope(principal, 'operator.admin');
  const claim = `${Buffer.from(principal.id).toString('base64url')}.${store.now() + COOKIE_TTL_MS}`;
  const path = publicBoardPath(ctx);
  const secure = config.gateway.publicUrl?.startsWith('https:');
  const options = { path, secure, httpOnly: true, sameSite: 'strict', maxAge: COOKIE_TTL_MS } as const;
  response.cookie(COOKIE, `${claim}.${await sign(ctx, claim)}`, options);
  return { path };
}

async function hasValidCookie(context: ServiceContext, request: Request): Promise<boolean> {
  const [, claim, holder = '', until, signature = ''] = COOKIE_PATTERN.exec(request.get('cookie') ?? '') ?? [];
  return (
    claim !== undefined &&
    timingSafeEqual(Buffer.from(signature), Buffer.from(await sign(context, claim))) &&
    Number(until) > context.store.now() &&
    !(await context.store.principals.isRevoked(Buffer.from(holder, 'base64url').toString()))
  );
}

/** Serves the board to requests with a valid cookie, and loads it on the first. */
export function serveBoard(context: ServiceContext): RequestHandler {
  let board: Promise<RequestHandler> | undefined;
  return async (request, response, next) => {
    if (!(await hasValidCookie(context, request)))
      refuse(forbidden('unauthorized', "Open Bull Board from the dashboard's Fleet page, as an admin."));
    // Any page on this host can have the cookie sent, so it must not be enough to change anything.
    if (request.method !== 'GET') refuse(forbidden('read_only', 'Bull Board is read-only here.'));
    board ??= import('./board.ts').then(({ createBoard }) => createBoard(context.store, publicBoardPath(context)));
    (await board)(request, response, next);
  };
}
