// The runs with which an event stream begins.
import { isAbridged, mayRead, type Run, runView, Semaphore, type TreeEvent } from '@brood/shared';
import type { EventWriter } from '../event-writer.ts';
import type { Exchange } from '../route.ts';

/** A snapshot holds the largest fan-out that one session can have under way, and two default trees that have ended. */
const SNAPSHOT_RUNS = { own: 100, active: 10_000, ended: 2000 };
const RUNS_PER_BATCH = 200;

/** Streams that open together take turns, since a step can read some megabytes. */
const steps = new Semaphore(4);

/** The ids of a session's runs and of those below it, in batches. A run that may have a long result ends its batch. */
async function planOf({ store: { records, indexes }, principal }: Exchange, key: string) {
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

/** Shows the runs as they stand, as fast as the reader takes them. Resolves to whether the oldest were left out. */
export async function showSnapshot(
  exchange: Exchange,
  sessionKey: string,
  { writer, withResults, show }: { writer: EventWriter; withResults: boolean; show(event: TreeEvent): void },
): Promise<boolean> {
  const { records, indexes } = exchange.store;
  const eventOf = async (run: Run): Promise<TreeEvent> => {
    const phases = await indexes.phases(run);
    return { type: 'run', sessionKey: run.spec.sessionKey, runId: run.id, run: runView(run), phases };
  };
  const { batches, truncated } = await steps.run(() => planOf(exchange, sessionKey));
  for (const ids of batches) {
    await writer.ready();
    if (exchange.signal.aborted) break;
    await steps.run(async () => {
      const runs = await (withResults ? records.runs(ids) : records.summaries(ids));
      for (const event of await Promise.all(runs.map(eventOf))) show(event);
    });
  }
  return truncated;
}
