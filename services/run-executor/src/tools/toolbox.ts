import {
  type Actor,
  ASK_USER,
  BUILT_IN_TOOLS,
  type Entry,
  effectiveTools,
  estimateTokens,
  hiddenParameters,
  isSessionTool,
  isSummary,
  offersPlacement,
  plainSchema,
  prunesOutput,
  SESSION_TOOLS,
} from '@brood/shared';
import { LRUCache } from 'lru-cache';
import type { ToolSpec } from '../model/types.ts';
import { askUserTool } from './ask-user.ts';
import type { Additions, Toolbox } from './call.ts';
import { machineTools } from './machine/index.ts';
import { readTranscriptSpec } from './read-transcript.ts';
import { structuredOutputSpec } from './structured-output.ts';
import { webFetchTool } from './web/web-fetch.ts';

export const MACHINE_TOOLS = new Map([...machineTools, webFetchTool].map((tool) => [tool.name, tool]));

/** Equivalent sessions get the very same toolbox, which the model layer prepares once. */
const toolboxes = new LRUCache<string, Toolbox>({ max: 256 });

function specOf(name: string, hidden: string[] | undefined): ToolSpec[] {
  const tool = isSessionTool(name) ? SESSION_TOOLS[name] : name === ASK_USER ? askUserTool : MACHINE_TOOLS.get(name);
  return tool ? [{ name, description: tool.description, parameters: plainSchema(tool.parameters, hidden) }] : [];
}

export function toolboxFor(actor: Actor, additions: Additions, context: readonly Entry[]): Toolbox {
  const { tools: added, hasProjects } = additions;
  const allowed = effectiveTools(actor, added.size > 0 ? [...BUILT_IN_TOOLS, ...added.keys()] : BUILT_IN_TOOLS).tools;
  const tools = offersPlacement(actor) ? allowed : allowed.filter((name) => name !== 'sessions');
  const hidden = hiddenParameters(actor, new Set(tools), hasProjects);
  const outputSchema = actor.run?.spec.outputSchema;
  // A session with no tools may be on a model that takes none.
  const readsTranscript = context.some((entry) => prunesOutput(entry) || (tools.length > 0 && isSummary(entry)));
  const key = JSON.stringify([tools, hidden, outputSchema, readsTranscript]);
  let toolbox = toolboxes.get(key);
  if (toolbox?.additions !== additions) {
    const specs = tools.flatMap(
      (name) => added.get(name)?.spec ?? specOf(name, isSessionTool(name) ? hidden[name] : undefined),
    );
    if (outputSchema) specs.push(structuredOutputSpec(outputSchema));
    if (readsTranscript) specs.push(readTranscriptSpec);
    toolbox = {
      names: new Set(specs.map(({ name }) => name)),
      specs,
      tokens: estimateTokens(JSON.stringify(specs)),
      additions,
    };
    toolboxes.set(key, toolbox);
  }
  return toolbox;
}
