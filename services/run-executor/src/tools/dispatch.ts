import {
  ASK_USER,
  argumentsOrRefuse,
  asksAboutHost,
  exactArgumentsOrRefuse,
  invalid,
  isSessionTool,
  messageOf,
  READ_TRANSCRIPT,
  refuse,
  removedBy,
  type ToolCommand,
  toolNotAllowed,
} from '@brood/shared';
import { ensureCheckpoint } from '../turn/checkpoint.ts';
import { RunFailure } from '../turn/early-exits.ts';
import { hostRequestsOf } from './approvals/ask-for-host.ts';
import { askUserTool } from './ask-user.ts';
import {
  argumentsOf,
  type Call,
  type CallOutcome,
  errorResult,
  jsonResult,
  type OpenReply,
  orRefusal,
  outputResult,
  recordOf,
} from './call.ts';
import { readTranscript } from './read-transcript.ts';
import { callSessionTool } from './session-calls.ts';
import { STRUCTURED_OUTPUT, submitOutput } from './structured-output.ts';
import { CALL_TOOL, FIND_TOOLS, findTools, refuseBadWrapper, usesSearch } from './tool-limit.ts';
import { MACHINE_TOOLS } from './toolbox.ts';

/** Makes any call but a spawn or a yield. Policy is enforced here, as a call starts, whatever the model was shown. */
export function makeCall(reply: OpenReply, call: Call): Promise<CallOutcome> {
  const { turn, toolbox, machine, models } = reply;
  const { name, index } = call;
  return orRefusal(call, async () => {
    const tool = MACHINE_TOOLS.get(name);
    const added = toolbox.additions.tools.get(name);
    if (isSessionTool(name) && recordOf(reply, call)) return callSessionTool(reply, call, name as ToolCommand['name']);
    if (!toolbox.names.has(name)) {
      if (models.some((model) => usesSearch(toolbox, model))) {
        if (name === CALL_TOOL) refuseBadWrapper();
        if (name === FIND_TOOLS) return { results: [jsonResult(call, findTools(toolbox, argumentsOf(call)))] };
      }
      const layer = (tool || added || isSessionTool(name) || name === ASK_USER) && removedBy(turn.actor, name);
      const offered = [...toolbox.names].join(', ') || 'none';
      refuse(
        layer ? toolNotAllowed(name, layer) : invalid('unknown_tool', `There is no such tool. Yours are: ${offered}.`),
      );
    }
    // A question that could be read has been asked, and does not come here.
    if (name === ASK_USER) argumentsOrRefuse(askUserTool.parameters, argumentsOf(call));
    if (name === STRUCTURED_OUTPUT) {
      const { result, step } = await submitOutput(turn.run, call.arguments);
      return { results: [jsonResult(call, result)], steps: step && [step] };
    }
    if (name === READ_TRANSCRIPT)
      return { results: [{ call: index, name, text: await readTranscript(reply, argumentsOf(call)) }] };
    if (added) {
      // A server that runs on this host may write to the workspace.
      const failure = added.repeatable ? undefined : await ensureCheckpoint(turn).catch(messageOf);
      turn.signal.throwIfAborted();
      return failure ? { results: [errorResult(call, failure)] } : added.call(reply, call);
    }
    if (!tool) return callSessionTool(reply, call, name as ToolCommand['name']);
    const args = exactArgumentsOrRefuse(tool.parameters, argumentsOf(call));
    try {
      if (tool.effects !== 'none') await ensureCheckpoint(turn);
      const output = await tool.run(args, {
        machine: machine.get(),
        network: turn.actor.agent.sandbox.network,
        hostRequests: hostRequestsOf(turn),
        needsApproval: (url) => asksAboutHost(turn.actor, name, url),
        signal: turn.signal,
      });
      return { results: [await outputResult(turn, call, output)], steps: [machine.record()] };
    } catch (error) {
      turn.signal.throwIfAborted();
      // Nothing that a model could do would bring a placed machine back.
      if ((error as Error).name === 'MachineLost')
        throw new RunFailure('machine_lost', `Its machine was lost. ${messageOf(error)}`);
      return { results: [errorResult(call, messageOf(error))] };
    }
  });
}
