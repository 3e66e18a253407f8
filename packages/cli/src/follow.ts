import { setTimeout as sleep } from 'node:timers/promises';
import type { Brood, RunHandle, RunView } from '@brood/client';
import { CannotStart, throwIfCannotStart } from './cannot-start.ts';
import type { ClientFlags } from './connect.ts';
import { Asker } from './terminal/ask.ts';
import { shortId } from './terminal/format.ts';
import { showProgress } from './terminal/progress.ts';
import { ReplyDraft } from './terminal/reply-draft.ts';
import { RunTree, type TreeNode } from './terminal/run-tree.ts';
import { jsonText, oneLine, printable, printJson } from './terminal/text.ts';

/** Someone who pressed Ctrl-C does not wait out an outage. */
const CANCEL_TIMEOUT_MS = 5000;

/**
 * Shows a run's tree and reply, and asks what they ask, until the run ends. `flags` are those that found `brood`.
 * If `interrupted` aborts, it cancels the run and throws the reason.
 * With `needsProvider`, so it does if the provider will not take the run's first call until someone acts.
 */
export async function follow(
  brood: Brood,
  handle: RunHandle,
  interrupted: AbortSignal,
  { needsProvider = false, flags = {} }: { needsProvider?: boolean; flags?: ClientFlags } = {},
): Promise<RunView> {
  const tree = new RunTree(handle.runId);
  const draft = new ReplyDraft(handle.sessionKey);
  const progress = await showProgress(tree, draft);
  const asker = new Asker(brood, flags, progress);
  let cancelReason: unknown;
  const watch = async (signal: AbortSignal) => {
    for await (const event of handle.events({ signal })) {
      tree.apply(event).forEach(progress.changed);
      if (event.runId === handle.runId) draft.apply(event);
      if (event.type === 'approval' && tree.node(event.runId)) asker.update(event.approval);
      if (event.type === 'setup') progress.setupOutput(event.runId, event.text);
      if (needsProvider && !cancelReason && event.type === 'run' && event.runId === handle.runId)
        throwIfCannotStart(event.run);
    }
  };
  try {
    await watch(interrupted);
    return await handle.wait({ signal: interrupted });
  } catch (error) {
    if (!interrupted.aborted && !(error instanceof CannotStart)) throw error;
    cancelReason = interrupted.reason ?? error;
    const cancelling = handle.cancel().catch(() => undefined);
    if (!(await Promise.race([cancelling, sleep(CANCEL_TIMEOUT_MS, undefined, { ref: false })]))) {
      throw new Error(`Brood did not confirm the cancel. Later, run \`brood cancel ${shortId(handle.runId)}\``);
    }
    const patience = AbortSignal.timeout(CANCEL_TIMEOUT_MS);
    await watch(patience);
    // A child counts as running until its work is on its branch, which may be after its parent has ended.
    const awaitEnd = async ({ run }: TreeNode) =>
      tree.update(await (await brood.attach(run.runId)).wait({ signal: patience })).forEach(progress.changed);
    await Promise.allSettled(tree.nodes.filter(({ run }) => run.endedAt === undefined).map(awaitEnd));
    throw cancelReason;
  } finally {
    await asker.finish();
    progress.finish();
  }
}

export const answerOf = ({ structured, result }: RunView): string =>
  structured === undefined ? printable(result ?? '').trimEnd() : jsonText(structured, 2);

/** Why an ended run counts as a failure, if it does. */
export function problemOf(run: RunView): string | undefined {
  if (run.status !== 'done') return `run ${shortId(run.runId)} ended as ${run.status}: ${run.error}`;
  return run.schemaError && `the result of run ${shortId(run.runId)} does not fit its schema: ${run.schemaError}`;
}

/** Prints an ended run's answer, and throws if it has none to be relied on. */
export function report(run: RunView, { json }: { json?: boolean }): void {
  const problem = problemOf(run);
  if (json) printJson(run);
  else if (!problem) console.log(`${process.stdout.isTTY ? '\n' : ''}${answerOf(run)}`);
  const { branch, repository, head, base, note, error } = run.worktree ?? {};
  const where = repository ? `${branch}, in ${repository}` : branch;
  if (!json && head && head !== base) console.error(`Its ${error ? 'branch is' : 'work is on the branch'} ${where}.`);
  if (!json && note) console.error(oneLine(note));
  if (!json && error) console.error(oneLine(error));
  if (problem) throw new Error(problem);
}
