// A browser cannot send a bearer token when it follows a link, so an admin swaps theirs for a short-lived cookie.
import { createHmac, randomUUID, timingSafeEqual } from 'node:crypto';
import type { ServiceContext } from '@brood/service';
import { forbidden, refuse, requireScope } from '@brood/shared';
import type { CookieOptions, Request, RequestHandler } from 'express';
import type { RequestContext } from '../route.ts';

export const BOARD_PATH = '/queues';
const COOKIE = 'brood_board';
const COOKIE_PATTERN = new RegExp(`(?:^|; )${COOKIE}=(([^;.]+)\\.(\\d+)\\.(\\d+)\\.[\\w-]+)\\.([\\w-]{43})(?:;|$)`);
const COOKIE_TTL_MS = 3600_000;

/** Where browsers find the board, which behind a proxy may be under a prefix. */
const publicBoardPath = ({ config }: ServiceContext): string =>
  new URL(config.gateway.publicUrl ?? 'http://localhost').pathname.replace(/\/$/, '') + BOARD_PATH;

const sign = async (context: ServiceContext, claim: string): Promise<string> =>
  createHmac('sha256', await context.admin.signingKey())
    .update(`${COOKIE} ${claim}`)
    .digest('base64url');

const cookieOptions = (context: ServiceContext): CookieOptions => ({
  path: publicBoardPath(context),
  secure: context.config.gateway.publicUrl?.startsWith('https:'),
  httpOnly: true,
  sameSite: 'strict',
});

export async function grantBoardAccess(ctx: RequestContext): Promise<{ path: string }> {
  const { store, principal, generation, response } = ctx;
  requireScope(principal, 'operator.admin');
  const holder = Buffer.from(principal.id).toString('base64url');
  const claim = [holder, generation, store.now() + COOKIE_TTL_MS, randomUUID()].join('.');
  response.cookie(COOKIE, `${claim}.${await sign(ctx, claim)}`, { ...cookieOptions(ctx), maxAge: COOKIE_TTL_MS });
  return { path: publicBoardPath(ctx) };
}

/** The request's cookie, if it is ours and has not expired. */
async function cookieOf(context: ServiceContext, request: Request) {
  const [, claim, holder = '', generation, until, signature = ''] =
    COOKIE_PATTERN.exec(request.get('cookie') ?? '') ?? [];
  const isValid =
    claim !== undefined &&
    timingSafeEqual(Buffer.from(signature), Buffer.from(await sign(context, claim))) &&
    Number(until) > context.store.now();
  const principalId = Buffer.from(holder, 'base64url').toString();
  return isValid ? { principalId, generation: Number(generation), until: Number(until), signature } : undefined;
}

/** Serves the board to requests with a valid cookie, and loads it on the first. */
export function serveBoard(context: ServiceContext): RequestHandler {
  const { principals } = context.store;
  let board: Promise<RequestHandler> | undefined;
  return async (request, response, next) => {
    const cookie = await cookieOf(context, request);
    // Signing out is under the board's path, since the cookie is sent nowhere else.
    if (request.method === 'DELETE' && request.path === '/access') {
      if (cookie) await principals.signOut(cookie.signature, cookie.until);
      return void response.clearCookie(COOKIE, cookieOptions(context)).status(204).end();
    }
    if (!cookie || (await principals.isSignedOut(cookie.signature)))
      return refuse(forbidden('unauthorized', "Open Bull Board from the dashboard's Fleet page, as an admin."));
    await principals.recheck(cookie.principalId, cookie.generation);
    // Any page on this host can have the cookie sent, so it must not be enough to change anything.
    if (request.method !== 'GET') refuse(forbidden('read_only', 'Bull Board is read-only here.'));
    board ??= import('./board.ts').then(({ createBoard }) => createBoard(context.store, publicBoardPath(context)));
    (await board)(request, response, next);
  };
}
