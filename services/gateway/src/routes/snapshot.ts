// What an event stream begins with.
import { isAbridged, mayRead, type Run, replyIdOf, runView, Semaphore, type TreeEvent } from '@brood/shared';
import type { EventWriter } from '../event-writer.ts';
import type { RequestContext } from '../route.ts';

/** A snapshot holds the largest fan-out that one session can have under way, and two default trees that have ended. */
const SNAPSHOT_RUNS = { own: 100, active: 10_000, ended: 2000 };
const RUNS_PER_BATCH = 200;

/** Streams that open together take turns, since a step can read some megabytes. */
const steps = new Semaphore(4);

/** The ids of a session's runs and of those below it, in batches. A run that may have a long result ends its batch. */
async function planBatches({ store: { records, indexes }, principal }: RequestContext, key: string) {
  const [session, latest, below] = await Promise.all([
    records.session(key),
    indexes.runs(principal, { sessionKey: key, limit: SNAPSHOT_RUNS.own }),
    indexes.latestControlledRuns(key, SNAPSHOT_RUNS),
  ]);
  const open = await records.summaries(session?.open.filter((id) => !latest.items.some((run) => run.id === id)) ?? []);
  let batch: string[] = [];
  const batches = [batch];
  for (const run of [...open, ...latest.items.reverse(), ...below.runs].filter((run) => mayRead(principal, run))) {
    if (batch.push(run.id) < RUNS_PER_BATCH && !isAbridged(run)) continue;
    batch = [];
    batches.push(batch);
  }
  return { batches, truncated: below.truncated || !!latest.nextCursor };
}

/** Sends the runs' current state and their pending approvals, as fast as the reader takes it. Resolves to whether the oldest were left out. */
export async function sendSnapshot(
  ctx: RequestContext,
  sessionKey: string,
  { writer, withResults, send }: { writer: EventWriter; withResults: boolean; send(event: TreeEvent): void },
): Promise<boolean> {
  const { records, indexes } = ctx.store;
  const eventOf = async (run: Run): Promise<TreeEvent> => {
    const phases = await indexes.phases(run);
    return { type: 'run', sessionKey: run.spec.sessionKey, runId: run.id, run: runView(run), phases };
  };
  const { batches, truncated } = await steps.run(() => planBatches(ctx, sessionKey));
  for (const ids of batches) {
    await writer.ready();
    if (ctx.signal.aborted) break;
    await steps.run(async () => {
      const runs = await (withResults ? records.runs(ids) : records.summaries(ids));
      for (const event of await Promise.all(runs.map(eventOf))) send(event);
    });
  }
  let cursor: string | undefined;
  do {
    await writer.ready();
    const query = { sessionKey, cursor, limit: RUNS_PER_BATCH };
    const page = await steps.run(() => ctx.store.approvals.page(ctx.principal, query));
    for (const approval of page.approvals)
      send({ type: 'approval', sessionKey: approval.sessionKey, runId: approval.runId, approval });
    cursor = page.nextCursor;
  } while (cursor && !ctx.signal.aborted);
  return truncated;
}

/** Sends the start of the reply that the session's model is writing, which only its executor has. */
export async function sendReplySoFar({ store }: RequestContext, sessionKey: string, send: (event: TreeEvent) => void) {
  const run = await store.records.summary((await store.records.session(sessionKey))?.turns[0]?.runId ?? '');
  const streamed = run && (await store.streamed.of([run])).get(run.id);
  if (!streamed || streamed.replyId !== replyIdOf(run.state)) return;
  send({ type: 'delta', sessionKey, runId: run.id, offset: 0, text: (streamed.skipped ?? '') + streamed.text });
}
