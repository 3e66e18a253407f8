// Which rules of `tools.ask` apply to a tool in a session. Any layer can add rules, and none can lift another's.
import type { AskRule } from '../config/ask-rules.ts';
import { hostOf } from '../config/sandbox.ts';
import { ASK_USER, BUILT_IN_TOOLS, isBuiltInTool } from '../config/tool-names.ts';
import type { Principal } from '../records/authority.ts';
import { matchesAny } from '../text.ts';
import type { Actor } from './actor.ts';
import { isTenant } from './grants.ts';
import { isDenied, layersOf } from './tools.ts';

/** A rule for one tool. With none of these lists it names every call. */
export interface CallRule {
  command?: string[];
  path?: string[];
  host?: string[];
  guestMayAllow?: boolean;
}

const listOf = (value: string | string[] | undefined) => (value === undefined ? undefined : [value].flat());

/** These only end a turn, ask a person, or handle the run's own text, so not even `*` names them. */
const isNeverAsked = (tool: string): boolean =>
  tool === ASK_USER || tool === 'sessions_yield' || (isBuiltInTool(tool) && !BUILT_IN_TOOLS.includes(tool));

const inFull = (rule: AskRule) => (typeof rule === 'string' ? { tool: rule } : rule);

/** The rules of a spawn. A guest may decide about those that it has set itself. */
export const spawnAskRules = (principal: Principal, rules: AskRule[] | undefined): AskRule[] | undefined =>
  isTenant(principal) && principal.via === undefined
    ? rules?.map((rule) => ({ guestMayAllow: true, ...inFull(rule) }))
    : rules;

function rulesFor(rule: AskRule, tool: string): CallRule[] {
  const { tool: named, command, path, host, guestMayAllow } = inFull(rule);
  const names = (one: string) => isDenied([named].flat(), one);
  if (names(tool)) return [{ command: listOf(command), path: listOf(path), host: listOf(host), guestMayAllow }];
  // What is written to a background shell is a command too. Nothing else that `process` does is named by this.
  return tool === 'process' && names('exec') ? [{ command: ['*'], guestMayAllow }] : [];
}

export const hasAskRules = (actor: Actor): boolean => layersOf(actor).some(({ ask }) => ask?.length);

export const askRulesOf = (actor: Actor, tool: string): CallRule[] =>
  isNeverAsked(tool) ? [] : layersOf(actor).flatMap(({ ask = [] }) => ask.flatMap((rule) => rulesFor(rule, tool)));

export const asksAboutHost = (actor: Actor, tool: string, url: URL): boolean =>
  askRulesOf(actor, tool).some(({ host }) => host && matchesAny(host, hostOf(url)));
