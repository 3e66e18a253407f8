// A session may work in another's worktree, or on another's machine. If that has been put away, it is asked for again.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ServiceContext } from '@brood/service';
import type { Change, Config, Session } from '@brood/shared';
import { RunFailure } from './failure.ts';

const LOOK_AGAIN_MS = 200;

interface Lent {
  stateOf(owner: Session): { isReady: boolean; isAskedFor: boolean; error?: string };
  askFor(change: Change, owner: Session): void;
  timeoutSeconds(config: Config): number;
}

const LENT: Record<'worktree' | 'machine', Lent> = {
  worktree: {
    stateOf({ worktree }) {
      const { order, error } = worktree && 'checkout' in worktree ? worktree : {};
      return { isReady: worktree?.status === 'ready', isAskedFor: order === 'restore', error };
    },
    askFor(change, owner) {
      const { worktree } = owner;
      if (worktree && 'checkout' in worktree)
        change.saveSession(owner, { worktree: { ...worktree, order: 'restore' } });
    },
    // Checking out comes on top of the set-up.
    timeoutSeconds: ({ worktrees }) => 2 * worktrees.setupTimeoutSeconds,
  },
  machine: {
    stateOf: ({ placement }) => ({
      isReady: placement?.machine.status === 'ready',
      isAskedFor: placement?.wanted === true,
      error: placement?.warning,
    }),
    askFor(change, owner) {
      const { placement } = owner;
      if (placement) change.saveSession(owner, { placement: { ...placement, wanted: true }, updatedAt: change.now });
    },
    timeoutSeconds: ({ cloudWorkers }) => cloudWorkers.dispatchTimeoutSeconds,
  },
};

/** The owner, once its worktree or its machine is ready. */
export async function awaitLent(
  { store, config }: ServiceContext,
  kind: keyof typeof LENT,
  ownerKey: string,
  signal: AbortSignal,
): Promise<Session> {
  const { stateOf, askFor, timeoutSeconds } = LENT[kind];
  const gone = (why: string) =>
    new RunFailure('workplace_gone', `The ${kind} that it works in belongs to ${ownerKey}, ${why}`);
  const deadline = store.now() + timeoutSeconds(config) * 1000;
  for (let hasAsked = false; store.now() < deadline; hasAsked = true) {
    const owner = await store.records.session(ownerKey);
    if (!owner) throw gone('which has been deleted.');
    const { isReady, isAskedFor, error = '' } = stateOf(owner);
    if (isReady) return owner;
    if (!isAskedFor && hasAsked) throw gone(`and could not be brought back. ${error}`);
    if (!isAskedFor) {
      await store.transact(async (change) => {
        const latest = await store.records.session(ownerKey);
        if (!latest || stateOf(latest).isReady) return;
        askFor(change, latest);
        change.add({ type: 'chore', kind, id: ownerKey });
      });
    }
    await sleep(LOOK_AGAIN_MS, undefined, { signal });
  }
  throw gone(`and was not back within ${timeoutSeconds(config)} s.`);
}
