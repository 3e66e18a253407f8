// A session may work in another's worktree, or on another's machine. If that has been released, it is restored first.
import { type Change, type Config, createdWorktree, type Session, updateProgress } from '@brood/shared';
import { RunFailure } from '../turn/early-exits.ts';
import type { Turn } from '../turn/turn.ts';
import { waitToPollAgain } from '../turn/waits.ts';

interface Borrowed {
  stateOf(owner: Session): { isReady: boolean; isAskedFor: boolean; error?: string };
  askFor(change: Change, owner: Session): void;
  timeoutSeconds(config: Config): number;
}

const BORROWED: Record<'worktree' | 'machine', Borrowed> = {
  worktree: {
    stateOf(owner) {
      const { status, order, error } = createdWorktree(owner) ?? {};
      return { isReady: status === 'ready', isAskedFor: order === 'restore', error };
    },
    askFor(change, owner) {
      const worktree = createdWorktree(owner);
      if (worktree) change.saveSession(owner, { worktree: { ...worktree, order: 'restore' } });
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
export async function awaitBorrowed(turn: Turn, kind: keyof typeof BORROWED, ownerKey: string): Promise<Session> {
  const { store, config } = turn.executor;
  const { stateOf, askFor, timeoutSeconds } = BORROWED[kind];
  const gone = (why: string) =>
    new RunFailure('workplace_gone', `The ${kind} that it works in belongs to ${ownerKey}, ${why}`);
  for (;;) {
    const owner = await store.records.session(ownerKey);
    if (!owner) throw gone('which has been deleted.');
    const { isReady, isAskedFor, error = '' } = stateOf(owner);
    const { askedFor: earlier } = turn.run.progress;
    const hasAsked = earlier?.kind === kind;
    if (isReady && hasAsked) turn.apply((change, _, run) => updateProgress(change, run, { askedFor: undefined }));
    if (isReady) return owner;
    if (!isAskedFor && hasAsked) throw gone(`and could not be brought back. ${error}`);

    const askedFor = hasAsked ? earlier : { kind, at: store.now() };
    const deadline = askedFor.at + timeoutSeconds(config) * 1000;
    if (store.now() >= deadline) throw gone(`and was not back within ${timeoutSeconds(config)} s.`);
    if (!isAskedFor) {
      await store.reviseSession(ownerKey, turn.claim, (change, latest) => {
        if (stateOf(latest).isReady) return;
        askFor(change, latest);
        change.add({ type: 'enqueue', kind, id: ownerKey });
      });
    }
    if (!hasAsked) turn.apply((change, _, run) => updateProgress(change, run, { askedFor }));
    await waitToPollAgain(turn, { for: 'machine', deadline }, askedFor.at);
  }
}
