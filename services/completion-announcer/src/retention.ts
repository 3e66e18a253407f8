// Deletes the runs and conversations that are past their time. Any number of replicas may do so at once.
import type { ServiceContext } from '@brood/service';
import { DAY_MS, deleteSession, HistoryUnavailable, type ListPosition } from '@brood/shared';

/** Between two passes. It is a tenth of the shortest time to keep, if that is less. */
const MAX_PAUSE_MS = 3600_000;
const CHECK_EVERY_MS = 1000;
const SESSIONS_AT_ONCE = 200;

async function expireRuns({ store, config }: ServiceContext, signal: AbortSignal): Promise<void> {
  const endedBefore = Math.floor(store.now() - config.history.runDays * DAY_MS);
  // Each round is a short transaction, so that moves get their turns.
  while (!signal.aborted && (await store.history.expireRuns(endedBefore)));
}

/** A session that is in Redis has work, a checkout or a machine, and waits until it has moved. */
async function expireConversations({ store, config }: ServiceContext, signal: AbortSignal): Promise<void> {
  const { conversationDays } = config.history;
  if (conversationDays === undefined) return;
  const idleSince = Math.floor(store.now() - conversationDays * DAY_MS);
  const expire = ({ id }: ListPosition) =>
    store.transact(async (change) => {
      const session = await store.records.session(id);
      if (session?.inHistory && session.updatedAt < idleSince) deleteSession(change, session, []);
    });
  for (let before: ListPosition | undefined = { createdAt: idleSince, id: '' }; before && !signal.aborted; ) {
    const bounds = { before, limit: SESSIONS_AT_ONCE };
    const page: ListPosition[] = (await store.history.read((reader) => reader.sessions({ idleSince }, bounds))) ?? [];
    await Promise.all(page.map(expire));
    before = page.at(-1);
  }
}

/** Returns the function that stops it. */
export function enforceRetention(context: ServiceContext): () => void {
  const stopping = new AbortController();
  const { signal } = stopping;
  const report = (err: unknown) => {
    if (!signal.aborted && !(err instanceof HistoryUnavailable))
      context.log.error({ err }, 'cannot delete old history');
  };
  let lastEndedAt = Number.NEGATIVE_INFINITY;
  const timer = setInterval(async () => {
    const { runDays, conversationDays = runDays } = context.config.history;
    const tenthMs = (Math.min(runDays, conversationDays) * DAY_MS) / 10;
    if (performance.now() < lastEndedAt + Math.min(tenthMs, MAX_PAUSE_MS)) return;
    lastEndedAt = Number.POSITIVE_INFINITY;
    await expireRuns(context, signal).catch(report);
    await expireConversations(context, signal).catch(report);
    lastEndedAt = performance.now();
  }, CHECK_EVERY_MS);
  return () => {
    clearInterval(timer);
    stopping.abort();
  };
}
