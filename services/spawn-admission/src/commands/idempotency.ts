import {
  type Change,
  HistoryUnavailable,
  type IdempotencyKey,
  invalid,
  isRecord,
  KEY_REUSED,
  type Refusal,
  Refused,
  refuse,
} from '@brood/shared';
import type { Store } from '@brood/store';
import { bindRoots } from './bind-folders.ts';
import { checkPrincipalBudgets } from './principal-budget.ts';

/** Decides and commits at most once, however often its request arrives. Every arrival gets the first answer. */
export type AtMostOnce = <T>(decide: (change: Change) => Promise<T>) => Promise<T>;

type Answer<T> = { fingerprint?: string } & ({ value: T } | { refusal: Refusal });

export interface IdempotencyOptions {
  /** A hash of the request, which detects a key that is reused for a different one. */
  fingerprint?: string;
  /** Brood generated the key, so a caller who tries again does so under another. */
  isOneOff?: boolean;
  /** The principal with whose data the answer is erased. */
  owner?: string;
  /** What else a refusal commits. */
  onRefusal?: (change: Change, refusal: Refusal) => void;
}

const STORE_FULL = invalid(
  'store_full',
  'Redis is nearly out of memory, so Brood takes no new work for now. Try again later, under the same idempotency key if you gave one.',
);

const createsWork = ({ runs, sessions, effects }: Change): boolean =>
  effects.some((effect) => effect.type === 'reviseSchedule' && effect.before.version === 0) ||
  runs.values().some(({ before }) => before.version === 0) ||
  sessions.values().some(({ before, after }) => before.version === 0 && after && after !== before && !after.remainsOf);

export function atMostOnce(
  store: Store,
  once: IdempotencyKey,
  { fingerprint, isOneOff, onRefusal, owner }: IdempotencyOptions = {},
): AtMostOnce {
  return async <T>(decide: (change: Change) => Promise<T>): Promise<T> => {
    const decideWithinCap = async (change: Change) => {
      const value = await decide(change);
      // A run's own spawns are accepted. Like the run, they meet the cap at their next model call.
      if ('key' in once) await checkPrincipalBudgets(store, change);
      return value;
    };
    const answer = await store.transact(async (change): Promise<Answer<T>> => {
      // Deciding commits nothing, so it need not wait to learn whether the request is new.
      const [earlier, decided] = await Promise.all([
        store.records.answer<Answer<T>>(once),
        decideWithinCap(change).then(
          (value) => bindRoots(store, change).then(() => ({ value })),
          (error) => (error instanceof Refused ? { refusal: error.refusal } : Promise.reject(error)),
        ),
      ]);
      if (earlier || 'refusal' in decided) change.discard();
      if (earlier?.fingerprint !== undefined && earlier.fingerprint !== fingerprint) {
        if (onRefusal && 'key' in once) {
          // The key is another request's, so this one's refusal is recorded under a derived key, and is sent only once.
          const conflictKey = { ...once, key: `${once.key} ${fingerprint}` };
          if (!(await store.records.answer(conflictKey))) {
            onRefusal(change, KEY_REUSED);
            change.add({ type: 'answer', once: conflictKey, value: true });
          }
        }
        return { refusal: KEY_REUSED };
      }
      if (earlier) return earlier;
      // A run's own calls belong to accepted work, and a queue job, which alone has `onRefusal`, has waited for room.
      if (store.fleet.memory.isFull && 'key' in once && !onRefusal && createsWork(change)) {
        change.discard();
        // A caller's own key can be retried. A generated one records the refusal, or a late duplicate could succeed as well as the retry.
        if (isOneOff) change.add({ type: 'answer', once, value: { refusal: STORE_FULL } });
        return { refusal: STORE_FULL };
      }
      // An ended run stays ended, and nothing would remove an answer that was kept for it.
      if ('refusal' in decided && decided.refusal.code === 'run_ended') return decided;
      // A refusal is recorded too: a copy of the request must not succeed after its sender was told no.
      if ('refusal' in decided) onRefusal?.(change, decided.refusal);
      // An erasure finds a receipt by its run.
      const isReceipt = 'value' in decided && isRecord(decided.value) && 'runId' in decided.value;
      const origin = owner === undefined || isReceipt ? undefined : { owner, at: change.now };
      change.add({ type: 'answer', once, value: { ...decided, fingerprint, ...origin } });
      return decided;
    });
    return 'refusal' in answer ? refuse(answer.refusal) : answer.value;
  };
}

/** Waits in place while the history database is not available, so that messages keep their order. */
export const awaitingHistory =
  (store: Store, once: AtMostOnce): AtMostOnce =>
  async (decide) => {
    for (;;) {
      try {
        return await once(decide);
      } catch (error) {
        if (!(error instanceof HistoryUnavailable)) throw error;
        await store.history.whenAvailable();
      }
    }
  };
