// The commit by which many sessions leave Redis, in fewer commands. Redis spends more on a command than on its keys.
import { inChunks } from '@brood/shared';
import type { Commit } from './commit.ts';
import { globalKeys } from './keys.ts';
import type { Write } from './writer.ts';

/** Lua cannot pass on more than about 8,000 arguments. */
const MAX_KEYS = 2000;

/** Joins the guards that keys do not exist, and returns those keys. */
function mergeGuards(commit: Commit): Set<string> {
  const absent = new Set<string>();
  const conflicts = commit.conflicts.splice(0);
  for (const [at, guard] of commit.guards.splice(0).entries()) {
    const conflict = conflicts[at] ?? 'record';
    if (conflict === 'record' && guard[1] === '0' && guard[2] === 'EXISTS')
      for (const key of guard.slice(3)) absent.add(key as string);
    else commit.guard(conflict, guard);
  }
  for (const keys of inChunks([...absent], MAX_KEYS)) commit.guard('record', ['is', '0', 'EXISTS', ...keys]);
  return absent;
}

/** The commit must not make a key again that it deletes: all other writes to such a key are left out. */
export function mergeRemovals(commit: Commit): void {
  const absent = mergeGuards(commit);
  const deleted = new Set<string>();
  const others: Write[] = [];
  for (const write of commit.writes.splice(0)) {
    if (write[0] === 'DEL' || write[0] === 'UNLINK') for (const key of write.slice(1)) deleted.add(key as string);
    else others.push(write);
  }

  const movedUpTo = new Map<string, number>();
  const leavers = new Map<string, number>();
  let departures = 0;
  for (const write of others) {
    const [name, key, value] = write as [string, string, string];
    if (deleted.has(key)) continue;
    if (name === 'noteMoved') movedUpTo.set(key, Math.max(movedUpTo.get(key) ?? 0, Number(value)));
    else if (name === 'unref') leavers.set(key, (leavers.get(key) ?? 0) + 1);
    else if (name === 'depart' && !key) departures++;
    else commit.writes.push(write);
  }
  for (const [session, endedAt] of movedUpTo) commit.write('noteMoved', session, String(endedAt));
  for (const [account, runs] of leavers) {
    if (runs > 1) commit.write('HINCRBY', account, 'runs', 1 - runs);
    commit.write('unref', account, 'runs');
  }
  commit.write('HINCRBY', globalKeys.departures, 'count', departures);
  for (const key of absent) deleted.delete(key);
  for (const keys of inChunks([...deleted], MAX_KEYS)) commit.write('UNLINK', ...keys);
}
