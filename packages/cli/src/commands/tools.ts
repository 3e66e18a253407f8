import type { Brood } from '@brood/client';
import type { EffectiveTools } from '@brood/shared';
import { type ClientFlags, connect } from '../connect.ts';
import { sessionKeyOf, sessionPath } from '../lookup.ts';
import { paint } from '../terminal/format.ts';
import { printTable } from '../terminal/table.ts';
import { oneLine, printJson } from '../terminal/text.ts';

/** Where to look, by the layer that removed a tool. */
const REASONS: Record<string, string> = {
  profile: 'not in tools.profile; add it to tools.alsoAllow',
  provider: 'see tools.byProvider',
  global: 'see tools.allow and tools.deny',
  agent: "see the agent's own tools.allow and tools.deny",
  channel: "see the channel's tools",
  group: "see the tools of the channel's group",
  sender: 'see toolsBySender',
  sandbox: 'see tools.sandbox.tools',
  subagent: 'not for children; see tools.subagents.tools',
  inherited: 'its parent did not have it',
  spawn: 'its spawn left it out',
  unattended: 'nobody is there to answer; start the session with attended: true, as brood chat does',
  depth: 'the session is at subagents.maxSpawnDepth',
  swarm: 'tools.swarm.enabled is false',
  collector: 'a collector cannot yield',
  'no channel': 'the session belongs to no channel',
  'read-only workspace': 'sandbox.workspaceAccess is "ro"',
};

const toolsOf = (brood: Brood, key: string) => brood.request<EffectiveTools>('GET', `${sessionPath(key)}/tools`);

/** Tools belong to sessions, so an empty one is opened for the question. */
async function toolsOfNewSession(brood: Brood, agentId: string | undefined): Promise<EffectiveTools> {
  const { sessionKey } = await brood.request<{ sessionKey: string }>('POST', '/v1/sessions', { body: { agentId } });
  return toolsOf(brood, sessionKey).finally(() => brood.request('DELETE', sessionPath(sessionKey)));
}

export async function tools(target: string | undefined, flags: ClientFlags & { agent?: string }): Promise<void> {
  if (target && flags.agent) throw new Error('give either a run, or --agent');
  const brood = await connect(flags);
  const found = await (target
    ? toolsOf(brood, await sessionKeyOf(brood, target))
    : toolsOfNewSession(brood, flags.agent));
  if (flags.json) return printJson(found);
  const why = (layer: string) => [layer, REASONS[layer]].filter(Boolean).join(': ');
  printTable(
    ['TOOL', 'STATE', 'WHY'],
    [
      ...found.tools.map((tool) => [oneLine(tool), paint('green', 'available'), '']),
      ...found.removed.map(({ tool, layer }) => [oneLine(tool), paint('red', 'missing'), why(layer)]),
    ],
  );
}
