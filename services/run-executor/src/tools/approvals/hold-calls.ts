// Holds a reply's calls until a person has decided those that need it.
import {
  type Approval,
  type ApprovalDraft,
  ASK_USER,
  argumentsOrRefuse,
  askRulesOf,
  exactArgumentsOrRefuse,
  forbidden,
  hasAskRules,
  LIMITS,
  Refused,
  type ToolResult,
} from '@brood/shared';
import { RunFailure } from '../../turn/early-exits.ts';
import type { Turn } from '../../turn/turn.ts';
import { askUserTool } from '../ask-user.ts';
import { argumentsOf, type Call, jsonResult, type OpenReply, recordOf } from '../call.ts';
import { MACHINE_TOOLS } from '../toolbox.ts';
import { awaitApprovals, notAllowedForTree, raiseApprovals } from './ask-person.ts';

/** False for most runs, which then pay nothing more. */
export const mayHoldCalls = ({ run, session, actor }: Turn): boolean =>
  run.progress.approvals !== undefined || session.attended === true || hasAskRules(actor);

export const approvalOf = ({ turn, position }: OpenReply, { index }: Call): Approval | undefined =>
  turn.run.progress.approvals?.findLast(({ call }) => call?.reply === position && call.index === index);

/** What to ask about a call, if anything. One with bad arguments is not asked about, since it will be refused. */
async function draftFor(reply: OpenReply, call: Call): Promise<ApprovalDraft | undefined> {
  const { turn, position, machine } = reply;
  const place = { reply: position, index: call.index };
  try {
    if (call.name === ASK_USER) {
      const { question, choices } = argumentsOrRefuse(askUserTool.parameters, argumentsOf(call));
      return { call: place, request: { kind: 'question', question, choices: choices?.length ? choices : undefined } };
    }
    const rules = askRulesOf(turn.actor, call.name);
    if (rules.length === 0) return undefined;
    const tool = MACHINE_TOOLS.get(call.name);
    const args = tool ? exactArgumentsOrRefuse(tool.parameters, argumentsOf(call)) : argumentsOf(call);
    const { draftForCall } = await import('./match-call.ts');
    const draft = await draftForCall({ turn, machine, tool: call.name, args }, rules);
    return draft && { ...draft, call: place };
  } catch (error) {
    if (error instanceof Refused) return undefined;
    throw error;
  }
}

/** Asks about those of the calls that need it, all together. Resolves to false if the run is parked for the answers. */
export async function holdCalls(reply: OpenReply, calls: Call[]): Promise<boolean> {
  const { turn, toolbox } = reply;
  const unasked = calls.filter(
    (call) => toolbox.names.has(call.name) && !recordOf(reply, call) && !approvalOf(reply, call),
  );
  const needed = await Promise.all(unasked.map((call) => draftFor(reply, call)));
  const drafts = await notAllowedForTree(
    turn,
    needed.filter((draft) => draft !== undefined),
  );
  if (drafts.length + (turn.run.progress.approvals?.length ?? 0) > LIMITS.approvalsPerRun) {
    const error = `It would have asked a person more than ${LIMITS.approvalsPerRun} times, which is the limit for one run.`;
    throw new RunFailure('too_many_approvals', error);
  }
  await raiseApprovals(turn, drafts);
  return awaitApprovals(turn);
}

/** The result of a call that is not to be made: a question's answer, or the refusal of a call that was not allowed. */
export function decidedResult(reply: OpenReply, call: Call): ToolResult | undefined {
  const { request, outcome } = approvalOf(reply, call) ?? {};
  if (!outcome || outcome.status === 'allowed') return undefined;
  const { status, answer, message } = outcome;
  if (status === 'answered') return jsonResult(call, { status, answer });
  const isQuestion = request?.kind === 'question';
  const why = {
    denied: isQuestion ? 'The person declined to answer.' : 'A person denied this call.',
    expired: isQuestion
      ? 'Nobody answered in time.'
      : 'This call needs approval, and was denied as nobody decided in time.',
    withdrawn: message,
  }[status];
  const advice = isQuestion ? '' : ' It was not made. Do not try to get the same done in another way.';
  const refusal = forbidden(`approval_${status}`, `${why}${advice}`);
  return jsonResult(call, { ...refusal, message: status === 'denied' ? message : undefined });
}
