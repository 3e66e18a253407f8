import {
  argumentsOrRefuse,
  canSkipWait,
  cut,
  invalid,
  LIMITS,
  mayPause,
  outstandingResults,
  pause,
  refuse,
  SESSION_TOOLS,
  type ToolResult,
  yieldForResults,
} from '@brood/shared';
import { spokenText } from '../turn/reply-text.ts';
import type { Step } from '../turn/turn.ts';
import { argumentsOf, type Call, type CallOutcome, jsonResult, type OpenReply, orRefusal } from './call.ts';
import { callSessionTool } from './session-calls.ts';

const DEFERRED = {
  status: 'deferred',
  note: 'Read the other results of this reply first. Yield again if you still need to wait.',
};

/** A receipt tells the model nothing that it must see before it waits. */
const isReceipt = ({ name, isError }: ToolResult): boolean => name === 'sessions_spawn' && !isError;

/** `sessions_yield`, decided after the reply's other calls, whose results are `others`. */
export function decideYield(reply: OpenReply, call: Call, others: ToolResult[]): Promise<CallOutcome> {
  const { turn, entry } = reply;
  return orRefusal(call, async () => {
    const args = argumentsOrRefuse(SESSION_TOOLS.sessions_yield.parameters, argumentsOf(call));
    if (!others.every(isReceipt)) return { results: [jsonResult(call, DEFERRED)] };
    await turn.reload();
    const outstanding = outstandingResults(turn.mailbox);
    if (turn.hasLiveProcesses) {
      refuse(
        invalid(
          'process_uncollected',
          'A background process is running or uncollected, and cannot wake you. Poll or kill it with process first.',
        ),
      );
    }
    if (outstanding === 0 && !args.waitFor) return callSessionTool(reply, call, 'sessions_yield');
    if (outstanding === 0 && !mayPause(turn.actor)) {
      refuse(
        invalid(
          'cannot_pause',
          'waitFor "message" is only for a sub-agent at its task. To wait for the user, end your turn.',
        ),
      );
    }
    const acknowledgment = args.acknowledgment && cut(args.acknowledgment.trim(), LIMITS.announcedChars);
    const how = { text: spokenText(entry.parts), note: args.message, acknowledgment };
    const yielded = (result: object, step: Step) => ({
      results: [jsonResult(call, { status: 'yielded', ...result })],
      steps: [step],
    });
    if (outstanding === 0)
      return yielded({ waitFor: 'message' }, (change, session, run) =>
        pause(change, session, run, turn.mailbox.inbox, how),
      );

    const awaited = { for: 'results', until: args.until ?? 'all', yielded: true, results: outstanding } as const;
    const staysOn = canSkipWait(turn.session, awaited, turn.mailbox);
    return yielded({ pending: outstanding }, (change, session, run) =>
      yieldForResults(change, session, run, awaited, { ...how, staysOn }),
    );
  });
}
