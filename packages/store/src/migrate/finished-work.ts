// Format 1 kept finished work in Redis, with a timer for each run and session. It is queued for the mover instead.
import { ATTACHMENTS_FILE, type Session, sharedTranscripts, WORK_ITEMS } from '@brood/shared';
import type { Redis } from 'ioredis';
import type { StoreContext } from '../context.ts';
import { useEntries } from '../encode-records.ts';
import { FILES_VERSION, globalKeys, moveOfAnswer, PREFIX, SESSION_FIELDS, scriptKeys, treeKeys } from '../keys.ts';
import { parseSession } from '../records.ts';
import type { Write } from '../writer.ts';

const KEYS_PER_SCAN = 1000;
const RETIRED_WORK_ITEM = /^(archive|purge|forget) /;

/** The ids of a family of keys, some at a time. One may come twice. */
async function* idsOf(redis: Redis, keyOf: (id: string) => string): AsyncGenerator<string[]> {
  for await (const keys of redis.scanStream({ match: keyOf('*'), count: KEYS_PER_SCAN }))
    if (keys.length > 0) yield keys.map((key: string) => key.slice(keyOf('').length));
}

export async function* sessionsInRedis(redis: Redis): AsyncGenerator<Session> {
  for await (const keys of idsOf(redis, treeKeys.session)) {
    const stored = await Promise.all(keys.map((key) => redis.hmget(treeKeys.session(key), ...SESSION_FIELDS)));
    yield* stored.flatMap((fields) => parseSession(fields) ?? []);
  }
}

type Apply = (...writes: Write[]) => Promise<unknown>;

async function dropRetiredWorkItems(redis: Redis, apply: Apply): Promise<void> {
  const { ready, retries, again, lost, failures } = scriptKeys;
  const families = [
    ['zscanStream', 'ZREM', [globalKeys.timers, ready, retries]],
    ['hscanStream', 'HDEL', [globalKeys.held, lost, failures]],
    ['sscanStream', 'SREM', [again]],
  ] as const;
  for (const [scan, remove, keysOf] of families) {
    for (const key of keysOf.map((keyOf) => keyOf(WORK_ITEMS.move))) {
      for await (const words of redis[scan](key, { count: KEYS_PER_SCAN })) {
        const members = words.filter((word: string) => RETIRED_WORK_ITEM.test(word));
        if (members.length > 0) await apply([remove, key, ...members]);
      }
    }
  }
}

async function convertSessions(redis: Redis, apply: Apply): Promise<void> {
  const tombstones = new Map<string, Set<string>>();
  const forks = new Map<string, Set<string>>();
  const note = (sets: typeof forks, name: string, key: string) =>
    sets.set(name, (sets.get(name) ?? new Set<string>()).add(key));
  for await (const session of sessionsInRedis(redis)) {
    const { key, remainsOf, attachmentsId, transcriptId } = session;
    if (remainsOf) note(tombstones, remainsOf, key);
    else for (const id of sharedTranscripts(session)) note(forks, id, key);
    for (const [index, entry] of useEntries(session)) await apply(['ZADD', index, 0, entry]);
    const oldKey = `${PREFIX}attachments:${attachmentsId}`;
    const files = attachmentsId && (await redis.get(oldKey));
    if (files)
      await apply(['HSET', treeKeys.files(transcriptId), ATTACHMENTS_FILE, files, FILES_VERSION, '1'], ['DEL', oldKey]);
  }
  for (const [key, { size }] of tombstones) await apply(['HSET', globalKeys.deleting, key, size]);
  for (const [id, { size }] of forks) await apply(['HSET', globalKeys.sharers, id, size]);
}

export async function queueFinishedWork({ writer }: StoreContext, redis: Redis): Promise<void> {
  // Once another process has finished the upgrade, Brood is at work, and what this one has read is out of date.
  const apply: Apply = (...writes) => writer.commit([['is', '1', 'GET', globalKeys.format]], writes);
  await dropRetiredWorkItems(redis, apply);
  await convertSessions(redis, apply);
  // Runs and counters can outlive their session. They are due at time 1, and so ahead of new work.
  for (const keyOf of [treeKeys.session, treeKeys.runsOfSession, treeKeys.counters])
    for await (const keys of idsOf(redis, keyOf)) await apply(['queueMoves', 1, keys]);
  for await (const keys of idsOf(redis, globalKeys.answer)) await apply(['queueMoves', 1, keys.map(moveOfAnswer)]);
  await apply(['DEL', `${PREFIX}deletes`]);
}
