import { type Run, treeIdOf } from '@brood/shared';
import type { Logger } from '../logger.ts';
import { isAdmitted, isTakenOver } from './run-transitions.ts';

const idsOf = (run: Run) => ({ runId: run.id, treeId: treeIdOf(run), agentId: run.spec.agentId });

/** Logs only a failure's code, since its error may quote what a user or a model wrote. */
export function logRuns(log: Logger): (before: Run, after: Run) => void {
  return (before, after) => {
    if (isTakenOver(before, after)) log.info(idsOf(after), 'took over a run whose executor was lost');
    if (!log.isLevelEnabled('debug')) return;
    const { state } = after;
    const from = isAdmitted(before) ? undefined : before.state.status;
    if (from === state.status) return;
    const code = 'code' in state ? state.code : undefined;
    log.debug({ ...idsOf(after), from, status: state.status, code }, `a run is ${state.status}`);
  };
}
