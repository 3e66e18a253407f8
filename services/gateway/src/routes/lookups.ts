import { mayRead, notFound, type Run, refuse, type Session, sessionKeySchema } from '@brood/shared';
import { z } from 'zod';
import type { RequestContext } from '../route.ts';

export const pageQuery = z.strictObject({
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  cursor: z.string().max(16_384).optional(),
});

export const sessionKeyOf = ({ request }: RequestContext): string =>
  sessionKeySchema.safeParse(request.params.key).data ?? refuse(notFound('The session'));

export async function readableSession(ctx: RequestContext): Promise<Session> {
  const session = await ctx.store.records.session(sessionKeyOf(ctx));
  return session && mayRead(ctx.principal, session) ? session : refuse(notFound('The session'));
}

export async function readableRun({ store, principal, request }: RequestContext): Promise<Run> {
  const run = await store.records.run(request.params.id ?? '');
  return run && mayRead(principal, run) ? run : refuse(notFound('The run'));
}
