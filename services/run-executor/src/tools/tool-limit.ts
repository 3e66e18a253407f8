// Added tools that are many, and any that the provider has no room for, are found by search and not sent.
import {
  abridge,
  argumentsOrRefuse,
  badArguments,
  estimateTokens,
  exceededJsonLimit,
  isRecord,
  type Model,
  parseJsonOr,
  plainSchema,
  refuse,
  type ToolCall,
} from '@brood/shared';
import { z } from 'zod';
import type { ToolSpec } from '../model/types.ts';
import type { Toolbox } from './call.ts';

export const FIND_TOOLS = 'find_tools';
export const CALL_TOOL = 'call_tool';
/** Every request pays for each tool that it holds, and models choose worse among many. */
const SEARCH_ABOVE = { count: 40, tokens: 10_000, shareOfWindow: 0.1 };
const MAX_LISTED_CHARS = 4000;
/** Each comes with its whole schema. */
const MAX_FOUND = 5;

const findParameters = z.object({ query: z.string().max(500).describe('A name, or words for what the tool does') });

/** Some providers refuse an object with no properties, so the arguments are text. */
const callSpec: ToolSpec = {
  name: CALL_TOOL,
  description: `Call a tool that ${FIND_TOOLS} has described.`,
  parameters: plainSchema(z.object({ name: z.string(), arguments: z.string().describe('JSON text of an object') })),
};

/** What one request holds of a toolbox. */
export type Offer = Pick<Toolbox, 'specs' | 'tokens'>;

const offers = new WeakMap<Toolbox, Map<string, Offer>>();

/** How many tools a request holds in full. */
function directCount(
  { specs, additions }: Toolbox,
  { maxTools = Number.POSITIVE_INFINITY, contextWindow }: Model,
): number {
  const added = specs.filter(({ name }) => additions.tools.has(name));
  const { count, tokens, shareOfWindow } = SEARCH_ABOVE;
  const areMany =
    added.length > count || estimateTokens(JSON.stringify(added)) > Math.min(tokens, contextWindow * shareOfWindow);
  if (!areMany && specs.length <= maxTools) return specs.length;
  return Math.max(0, Math.min(specs.length - (areMany ? added.length : 0), maxTools - 2));
}

export const usesSearch = (toolbox: Toolbox, model: Model): boolean => offerTo(model, toolbox) !== toolbox;

function shorten({ specs: all, additions }: Toolbox, count: number): Offer {
  const isAdded = ({ name }: ToolSpec) => Number(additions.tools.has(name));
  const ordered = all.toSorted((a, b) => isAdded(a) - isAdded(b));
  const direct = ordered.slice(0, count);
  const others = ordered.slice(direct.length).map(({ name }) => name);
  const findSpec = {
    name: FIND_TOOLS,
    description: `You have ${others.length} more tools. Get their descriptions and parameters here, then use ${CALL_TOOL}. They are: ${abridge(others.join(', '), MAX_LISTED_CHARS)}`,
    parameters: plainSchema(findParameters),
  };
  const specs = [...direct, findSpec, callSpec];
  return { specs, tokens: estimateTokens(JSON.stringify(specs)) };
}

export function offerTo(model: Model, toolbox: Toolbox): Offer {
  const byModel = offers.get(toolbox) ?? new Map<string, Offer>();
  let offer = byModel.get(model.ref);
  if (!offer) {
    const count = directCount(toolbox, model);
    offer = count === toolbox.specs.length ? toolbox : shorten(toolbox, count);
    offers.set(toolbox, byModel.set(model.ref, offer));
  }
  return offer;
}

/** The tools that match the most words, a name counting for more than a description. */
export function findTools({ specs }: Toolbox, args: unknown): object {
  const query = argumentsOrRefuse(findParameters, args).query.trim().toLowerCase();
  const exact = specs.find(({ name }) => name.toLowerCase() === query);
  if (exact) return { tools: [exact] };
  const words = query.split(/[^\p{L}\p{N}]+/u).filter(Boolean);
  const hits = (text: string) => words.filter((word) => text.toLowerCase().includes(word)).length;
  const found = specs
    .map((spec) => ({ spec, score: 2 * hits(spec.name) + hits(spec.description) }))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score)
    .map(({ spec }) => spec);
  const others = found.slice(MAX_FOUND).map(({ name }) => name);
  return { tools: found.slice(0, MAX_FOUND), alsoMatching: abridge(others.join(', '), MAX_LISTED_CHARS) || undefined };
}

/** The call that a `call_tool` stands for, so that policy and the rules for repeating apply to that one. */
export function unwrapped(call: ToolCall): ToolCall {
  if (call.name !== CALL_TOOL || exceededJsonLimit(call.arguments)) return call;
  const args: unknown = parseJsonOr(call.arguments, undefined);
  if (!isRecord(args) || typeof args.name !== 'string') return call;
  const inner = args.arguments ?? {};
  return { ...call, name: args.name, arguments: typeof inner === 'string' ? inner : JSON.stringify(inner) };
}

export const refuseBadWrapper = (): never =>
  refuse(badArguments(`${CALL_TOOL} takes the "name" of another tool, and its "arguments" as JSON text.`));
