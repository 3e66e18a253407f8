// The receipt of a cloud spawn waits until the child's machine is ready and has been given the task.
import {
  ERASED_OUTCOME,
  endRun,
  failed,
  isEnded,
  type Refusal,
  type Run,
  type SpawnReceipt,
  type ToolResultReply,
} from '@brood/shared';
import type { Store } from '@brood/store';

const POLL_INTERVAL_MS = 100;

/** Giving the task and recording that are one commit, so it is never unknown whether it was sent. */
export type DispatchFailure = Refusal & { childSessionKey: string; runId: string; initialTaskStatus: 'not-sent' };

const isPending = (run: Run): boolean => run.progress.undispatched === true && !isEnded(run.state);

async function failWithTimeout(store: Store, runId: string, seconds: number): Promise<void> {
  await store.transact(async (change) => {
    const run = await store.records.run(runId);
    const session = run && isPending(run) && (await store.records.session(run.spec.sessionKey));
    if (run && session)
      endRun(change, session, run, failed('placement_timeout', `Its machine was not ready within ${seconds} s.`));
  });
}

export async function awaitDispatch(store: Store, receipt: SpawnReceipt): Promise<SpawnReceipt | DispatchFailure> {
  const { runId, childSessionKey, placement } = receipt;
  if (!placement) return receipt;
  const { dispatchTimeoutSeconds: seconds } = store.config.cloudWorkers;
  let run = await store.records.run(runId);
  while (run && isPending(run)) {
    if (store.now() < run.spec.createdAt + seconds * 1000) await store.awaitRuns([runId], 1, POLL_INTERVAL_MS);
    else await failWithTimeout(store, runId, seconds);
    // One that is gone has been erased while it waited.
    run = (await store.records.run(runId)) ?? { ...run, state: { ...ERASED_OUTCOME, endedAt: store.now() } };
  }
  if (!run?.progress.undispatched || !('error' in run.state)) return receipt;
  const error = `${run.state.error} The child was kept for inspection, and its task has not run.`;
  return { status: 'error', code: run.state.code, error, childSessionKey, runId, initialTaskStatus: 'not-sent' };
}

export function awaitAllDispatched(
  store: Store,
  replies: ToolResultReply[],
): ToolResultReply[] | Promise<ToolResultReply[]> {
  if (!replies.some(({ result }) => (result as SpawnReceipt).placement)) return replies;
  return Promise.all(
    replies.map(async ({ result }) => ({ result: await awaitDispatch(store, result as SpawnReceipt) })),
  );
}
