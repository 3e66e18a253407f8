import { randomUUID } from 'node:crypto';
import { type Action, invalid, isRefusal, type OutsideCommand, refuse } from '@brood/shared';
import type { RequestContext } from './route.ts';

const ADMISSION_TIMEOUT_MS = 30_000;
const MAX_KEY_CHARS = 512;

const UNAVAILABLE = invalid(
  'unavailable',
  'spawn-admission did not answer in time, so the request may or may not have taken effect. Repeat it with the same Idempotency-Key.',
);

export function idempotencyKeyHeader({ request }: RequestContext): string | undefined {
  const key = request.get('idempotency-key') || undefined;
  if (key && key.length > MAX_KEY_CHARS)
    refuse(invalid('invalid_request', `Idempotency-Key: must be at most ${MAX_KEY_CHARS} characters.`));
  return key;
}

/** The receipt of a cloud spawn waits for its machine. */
function timeoutMsOf({ config: { cloudWorkers } }: RequestContext, action?: Action): number {
  const maySpawn =
    !action || action.type === 'spawn' || (action.type === 'callTool' && action.name === 'sessions_spawn');
  const mayPlace = maySpawn && Object.keys(cloudWorkers.profiles).length > 0;
  return ADMISSION_TIMEOUT_MS + (mayPlace ? cloudWorkers.dispatchTimeoutSeconds * 1000 : 0);
}

/** `durationMs` is how long the request may be repeated to admission. */
export function idempotencyOf(ctx: RequestContext, durationMs = timeoutMsOf(ctx)): OutsideCommand['idempotency'] {
  const key = idempotencyKeyHeader(ctx);
  return key ? { key, chosen: true } : { key: randomUUID(), chosen: false, keepMs: durationMs + ADMISSION_TIMEOUT_MS };
}

/** For a request that the gateway makes on the side, since the caller's Idempotency-Key is for its own. */
export const freshKey = (): OutsideCommand['idempotency'] => ({
  key: randomUUID(),
  chosen: false,
  keepMs: 2 * ADMISSION_TIMEOUT_MS,
});

/** Passes a request to spawn-admission, and returns its answer. */
export async function askAdmission(
  ctx: RequestContext,
  action: Action,
  idempotency = idempotencyOf(ctx),
): Promise<object> {
  const { store, principal } = ctx;
  const timeout = new AbortController();
  const timeoutMs = timeoutMsOf(ctx, action);
  const timer = setTimeout(() => timeout.abort(), timeoutMs);
  const options = { signal: timeout.signal, deadline: store.now() + timeoutMs };
  const answer = await store.admission
    .ask({ from: 'outside', principal, action, idempotency }, options)
    .catch(() => UNAVAILABLE);
  clearTimeout(timer);
  return isRefusal(answer) ? refuse(answer) : answer;
}
