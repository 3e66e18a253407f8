import { type Actor, fitCompletions, isFinal, type Run, usableModels, wakeBytes } from '@brood/shared';
import { DEFAULT_WAIT_SECONDS, type SessionTool, waitFor } from './call.ts';
import { RunTargets } from './run-targets.ts';

/** An MCP client's model is not known, and such clients cut or refuse a tool result that is much longer. */
const CLIENT_RESULTS_BYTES = 40_000;

/** As many of these results as the actor may be handed at once. */
export function completionsFor(actor: Actor, runs: Run[]): { runId: string }[] {
  const contextWindow = usableModels(actor)[0]?.contextWindow ?? Number.POSITIVE_INFINITY;
  const maxBytes = actor.session.passive ? CLIENT_RESULTS_BYTES : wakeBytes(contextWindow);
  return fitCompletions(runs, maxBytes).map((line) => JSON.parse(line));
}

export const agentsWait: SessionTool<'agents_wait'> = async (
  call,
  { ids, until, timeoutSeconds = DEFAULT_WAIT_SECONDS },
) => {
  const targets = new RunTargets(call.store, call.actor);
  const { runs, unknown } = await targets.findEach(ids);
  const ended = runs.filter(isFinal);
  const pending = runs.filter((run) => !isFinal(run)).map(({ id }) => id);
  const satisfied = pending.length === 0 || (until !== 'all' && ended.length > 0);
  const waiting = !satisfied && waitFor(call, pending, until === 'all' ? pending.length : 1, timeoutSeconds);
  if (waiting) return waiting;

  const completed = completionsFor(call.actor, ended);
  const notShown = ended.slice(completed.length).map(({ id }) => id);
  return {
    result: {
      completed,
      pending,
      errors: unknown.map((runId) => ({ runId, error: 'not_found' })),
      ...(notShown.length > 0 && {
        notShown,
        note: 'More have completed than fit here. Call again with the ids in notShown.',
      }),
    },
  };
};
