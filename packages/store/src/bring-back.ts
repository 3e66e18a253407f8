// A record that has moved is changed as any other: it is first copied back to Redis, at the version that it had.
import type { Change, Effect, Ledger } from '@brood/shared';
import type { History } from './history.ts';
import type { Moves } from './moves.ts';

interface Store {
  history: Pick<History, 'read'>;
  moves: Pick<Moves, 'departures'>;
  change(): Change;
  commit(change: Change): Promise<{ conflict?: string }>;
}

async function runEffect({ history }: Store, id: string): Promise<Effect | undefined> {
  const moved = await history.read((reader) => reader.wholeRun(id));
  if (!moved) return undefined;
  const ledgers: Record<string, Ledger | undefined> = {};
  for (const account of moved.run.spec.accounts)
    ledgers[account.id] = await history.read((reader) => reader.ledger(account.id));
  return { type: 'restoreRun', ...moved, ledgers };
}

async function sessionEffect({ history }: Store, key: string): Promise<Effect | undefined> {
  const [moved, [last] = []] =
    (await history.read((reader) => Promise.all([reader.session(key), reader.ended(key, 0, 1)]))) ?? [];
  return moved && { type: 'restoreSession', ...moved, movedUpTo: last?.endedAt ?? 0 };
}

/** Whether a change names a record that was read from the history database. */
export function needsHistory({ runs, sessions }: Change): boolean {
  for (const { before } of runs.values()) if (before.inHistory) return true;
  for (const { before } of sessions.values()) if (before.inHistory) return true;
  return false;
}

/** Brings those records back. It fails if one is in Redis already, has been deleted, or may have come and gone again. */
export async function bringBack(store: Store, { runs, sessions }: Change): Promise<boolean> {
  const restoring = store.change();
  restoring.add({ type: 'expectDepartures', count: await store.moves.departures() });
  const effects = await Promise.all([
    ...[...runs].flatMap(([id, { before }]) => (before.inHistory ? runEffect(store, id) : [])),
    ...[...sessions].flatMap(([key, { before }]) => (before.inHistory ? sessionEffect(store, key) : [])),
  ]);
  for (const effect of effects) {
    if (!effect) return false;
    restoring.add(effect);
  }
  return (await store.commit(restoring)).conflict === undefined;
}
