// A spawn's `check` is a command that a model may have chosen, so the rules for `exec` apply to it.
import { askRulesOf, type Check, updateProgress } from '@brood/shared';
import { RunFailure } from '../../turn/early-exits.ts';
import type { Turn } from '../../turn/turn.ts';
import type { TurnMachine } from '../machine/turn-machine.ts';
import { awaitApprovals, notAllowedForTree, raiseApprovals } from './ask-person.ts';

/** Resolves to whether the check may run now. If not, the run is parked. A denial fails the run. */
export async function holdCheck(turn: Turn, machine: TurnMachine, { command, workdir, ofProject }: Check) {
  const checkAttempt = (turn.run.progress.check?.attempts ?? 0) + 1;
  // One that a message withdrew is asked anew, once the model has answered that message.
  const approval = () =>
    turn.run.progress.approvals?.find(
      (one) => one.checkAttempt === checkAttempt && one.outcome?.status !== 'withdrawn',
    );
  const rules = ofProject || approval() ? [] : askRulesOf(turn.actor, 'exec');
  if (rules.length > 0) {
    const { draftForCall } = await import('./match-call.ts');
    const draft = await draftForCall({ turn, machine, tool: 'exec', args: { command, workdir } }, rules);
    await raiseApprovals(turn, await notAllowedForTree(turn, draft ? [{ ...draft, checkAttempt }] : []));
  }
  if (!(await awaitApprovals(turn))) return false;
  const { number, outcome } = approval() ?? {};
  if (!outcome) return true;
  const { status, message = '' } = outcome;
  if (status !== 'allowed')
    throw new RunFailure('check_failed', `Its check needs approval, and the request was ${status}. ${message}`.trim());
  // It is allowed once, so a check that a crash cuts short is asked about again.
  turn.apply((change, _, run) => {
    const approvals = change.run(run).progress.approvals;
    updateProgress(change, run, {
      approvals: approvals?.map((one) => (one.number === number ? { ...one, checkAttempt: undefined } : one)),
    });
  });
  return true;
}
