import { mayRead, notFound, type Run, refuse, type Session, sessionKeySchema } from '@brood/shared';
import { z } from 'zod';
import type { Exchange } from '../route.ts';

export const pageQuery = z.strictObject({
  limit: z.coerce.number().int().min(1).max(1000).default(100),
  cursor: z.string().max(16_384).optional(),
});

export const sessionKeyOf = ({ request }: Exchange): string =>
  sessionKeySchema.safeParse(request.params.key).data ?? refuse(notFound('The session'));

export async function readableSession(exchange: Exchange): Promise<Session> {
  const session = await exchange.store.records.session(sessionKeyOf(exchange));
  return session && mayRead(exchange.principal, session) ? session : refuse(notFound('The session'));
}

export async function readableRun({ store, principal, request }: Exchange): Promise<Run> {
  const run = await store.records.run(request.params.id ?? '');
  return run && mayRead(principal, run) ? run : refuse(notFound('The run'));
}
