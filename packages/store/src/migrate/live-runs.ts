// Gives the runs that were under way in format 1 their tool-call records and pending results.
import { type Change, type Run, setToolCallRecords, toolCallKey, toolCallsOf, unansweredReply } from '@brood/shared';
import type { Redis } from 'ioredis';
import type { StoreContext } from '../context.ts';
import { heldUpIndex, pendingResultOf } from '../encode-records.ts';
import { globalKeys, idOfIndexEntry, indexEntry, treeKeys } from '../keys.ts';
import type { Records } from '../records.ts';
import type { Transcripts } from '../transcripts.ts';

const RUNS_AT_ONCE = 200;

export interface Store {
  records: Records;
  transcripts: Transcripts;
  transact<T>(decide: (change: Change) => Promise<T>): Promise<T>;
}

/** Format 1 counted a run's outstanding results, listed its queue jobs, and had no records of tool calls. */
type Format1Progress = Run['progress'] & { owed?: number; toolJobs?: string[] };

/** If the run's executor was lost, any unanswered call of its last reply may have been started. */
async function startedCalls(store: Store, { spec, state }: Run): Promise<string[]> {
  const wasCut = state.status === 'running' || (state.status === 'queued' && state.resumes?.cutShort);
  const session = wasCut ? await store.records.session(spec.sessionKey) : undefined;
  const entries = session ? await store.transcripts.read(session, session.contextFrom) : [];
  const open = unansweredReply(entries);
  const reply = open && entries[open.index];
  if (!session || !open || reply?.role !== 'assistant') return [];
  return toolCallsOf(reply.parts).flatMap((_, call) =>
    open.answered.has(call) ? [] : toolCallKey(session.contextFrom + open.index, call),
  );
}

async function migrateRun(store: Store, { writer }: StoreContext, id: string): Promise<void> {
  await store.transact(async (change) => {
    const run = await store.records.run(id);
    const { owed, toolJobs = [], ...progress }: Partial<Format1Progress> = run?.progress ?? {};
    if (!run || owed === undefined) return;
    let { state } = run;
    if (state.status === 'waiting' && state.wait.for === 'results')
      state = { ...state, wait: { ...state.wait, results: owed } };
    change.saveRun(run, { state, progress: progress as Run['progress'] });
    setToolCallRecords(change, run, await startedCalls(store, run), { status: 'started' });
    const jobKeys = toolJobs.map((job) => job.slice(id.length + 1));
    setToolCallRecords(change, run, jobKeys, { status: 'waiting', for: 'job', deadline: 0 });
  });
  const run = await store.records.summary(id);
  const heldUp = run && heldUpIndex(run);
  if (heldUp)
    await writer.commit(
      [['is', String(run.version), 'HGET', treeKeys.run(id), 'v']],
      [['ZADD', heldUp, 0, indexEntry(run.spec.createdAt, id)]],
    );
  const requester = run && pendingResultOf(run);
  if (requester)
    await writer.commit(
      [['is', '0', 'HEXISTS', treeKeys.run(id), 'final']],
      [['SADD', treeKeys.pending(requester), id]],
    );
}

/** The runs that are unfinished, whose work is being saved, whose queue jobs are open, or whose results are on their way out. */
async function liveRunIds(store: Store, redis: Redis): Promise<string[]> {
  const unfinished = (await redis.zrange(globalKeys.runs('unfinished'), 0, '-1')).map(idOfIndexEntry);
  const others: string[] = [];
  for (const id of unfinished) {
    const run = await store.records.summary(id);
    if (run?.progress.startedAt === undefined) continue;
    others.push(...(await redis.zrangebyscore(treeKeys.ended(run.spec.sessionKey), run.spec.createdAt, '+inf')));
  }
  for await (const keys of redis.scanStream({ match: treeKeys.toolJob('*'), count: 10_000 }))
    others.push(...keys.map((key: string) => key.slice(treeKeys.toolJob('').length).replace(/-\d+-\d+$/, '')));
  for await (const keys of redis.scanStream({ match: globalKeys.outbound('*'), count: 10_000 }))
    for (const key of keys) others.push(...[JSON.parse((await redis.get(key)) ?? '{}').runId ?? []].flat());
  return [...new Set([...unfinished, ...others])];
}

export async function migrateLiveRuns(store: Store, context: StoreContext, redis: Redis): Promise<void> {
  const ids = await liveRunIds(store, redis);
  while (ids.length > 0) await Promise.all(ids.splice(-RUNS_AT_ONCE).map((id) => migrateRun(store, context, id)));
}
