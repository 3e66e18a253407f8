import { describe, expect, test } from 'vitest';
import { BUILT_IN_TOOLS } from '../config/tool-names.ts';
import { ADMIN, ceilingFor, effectiveTools, passes, removedBy, restrictionsOf } from './index.ts';
import { actorOf, configOf } from './testing/actors.ts';

const conversation = { channel: 'chat', group: 'ops' };
const deliverTo = { queue: 'chat' };
const toolsWith = (settings) => effectiveTools(actorOf(configOf(settings), { conversation, attended: true })).tools;
const deny = ['exec'];

describe('profiles', () => {
  const machineTools = ['read', 'write', 'edit', 'ls', 'grep', 'glob', 'exec', 'process', 'web_fetch'];
  const online = { defaults: { sandbox: { network: { allow: ['a.test'] } } } };

  test('coding is the default: everything but message', () => {
    expect(toolsWith({ agents: online })).toEqual(BUILT_IN_TOOLS.filter((name) => name !== 'message'));
  });

  test('web_fetch is offered only with a network', () => {
    for (const sandbox of [{}, { mode: 'off' }, { network: { allow: [] } }]) {
      expect(toolsWith({ agents: { defaults: { sandbox } } })).not.toContain('web_fetch');
    }
  });

  test('messaging has no files or commands, full has everything, and minimal nothing', () => {
    const tools = (profile) => toolsWith({ agents: online, tools: { profile } });
    expect(tools('messaging')).toEqual(BUILT_IN_TOOLS.filter((name) => !machineTools.includes(name)));
    expect(tools('full')).toEqual(BUILT_IN_TOOLS);
    expect(tools('minimal')).toEqual([]);
  });

  test("an agent's profile replaces the global one", () => {
    const agents = { entries: { main: { tools: { profile: 'coding' } } } };
    expect(toolsWith({ tools: { profile: 'minimal' }, agents })).toContain('exec');
  });

  test('alsoAllow adds to the profile, where allow does not, and the layers still narrow it', () => {
    const tools = { profile: 'minimal', alsoAllow: ['read', 'ls'], allow: ['read', 'exec'] };
    expect(toolsWith({ tools })).toEqual(['read']);
  });
});

test.each([
  [{ allow: ['READ'] }, 'read', true],
  [{ allow: ['sessions_*'] }, 'sessions_spawn', true],
  [{ allow: ['sessions_*'] }, 'subagents', false],
  [{ allow: ['Group:FS'] }, 'edit', true],
  [{ allow: ['group:fs'] }, 'exec', false],
  [{ deny: ['group:runtime'] }, 'process', false],
  [{ deny: ['group:sessions'] }, 'agents_wait', false],
  [{ deny: ['group:sessions'] }, 'message', true],
  [{ allow: ['exec'], deny: ['*'] }, 'exec', false],
  [{ allow: ['r.*', 'constructor'] }, 'read', false],
  [{ allow: ['group:fs'], deny: ['group:runtime'] }, 'grep', true],
  [{ deny: ['read'] }, 'grep', false],
  [{ deny: ['ls'] }, 'glob', false],
  [{ allow: [] }, 'read', false],
])('the filter %j lets %s pass: %s', (filter, tool, expected) => {
  expect(passes(filter, tool)).toBe(expected);
});

test.each([
  ['profile', { tools: { profile: 'messaging' } }],
  ['provider', { tools: { byProvider: { local: { deny } } } }],
  ['provider', { agents: { entries: { main: { tools: { byProvider: { 'local/m': { deny } } } } } } }],
  ['global', { tools: { deny } }],
  ['agent', { agents: { entries: { main: { tools: { deny } } } } }],
  ['channel', { channels: { chat: { deliverTo, tools: { deny } } } }],
  ['group', { channels: { chat: { deliverTo, groups: { ops: { tools: { deny } } } } } }],
  ['group', { channels: { chat: { deliverTo, groups: { '*': { tools: { deny } } } } } }],
  ['sender', { tools: { toolsBySender: { sam: { deny } } } }],
  ['sender', { channels: { chat: { deliverTo, toolsBySender: { '*': { deny } } } } }],
  ['sandbox', { tools: { sandbox: { tools: { deny } } } }],
  ['subagent', { tools: { subagents: { tools: { deny } } } }],
])('a missing tool is blamed on the %s layer', (layer, settings) => {
  const config = configOf(settings);
  const restrictions = restrictionsOf(config, 'main', conversation, { id: 'sam' });
  const { tools, removed } = effectiveTools(actorOf(config, { kind: 'hidden' }, { principal: ADMIN, restrictions }));

  expect(removed).toContainEqual({ tool: 'exec', layer });
  expect(tools).not.toContain('exec');
  expect(tools).toContain('sessions_spawn');
});

test('a layer leaves alone the sessions that it is not for', () => {
  const tools = { byProvider: { remote: { deny } }, sandbox: { tools: { deny } }, subagents: { tools: { deny } } };
  expect(toolsWith({ tools, agents: { defaults: { sandbox: { mode: 'off' } } } })).toContain('exec');
});

test("a fallback's provider policy holds from the start", () => {
  const agents = { defaults: { model: { primary: 'local/m', fallbacks: ['remote/m'] } } };
  expect(toolsWith({ tools: { byProvider: { remote: { deny } } }, agents })).not.toContain('exec');
});

test('a sender is restricted only by a channel, group or sender policy that can remove something', () => {
  const toolsBySender = { '*': { deny }, ann: {}, bob: { allow: ['*'], deny: [] } };
  const config = configOf({ tools: { profile: 'messaging', deny }, channels: { chat: { deliverTo, toolsBySender } } });
  const restricted = ['ann', 'bob', 'sam', 'constructor'].filter((id) =>
    restrictionsOf(config, 'main', conversation, { id }),
  );
  expect(restricted).toEqual(['sam', 'constructor']);
});

test("a grant lifts the agent's own deny for that agent's local children, and nothing else", () => {
  const main = {
    tools: { allow: ['group:fs', 'exec'], deny: ['exec', 'write', 'edit'] },
    subagents: { delegateToolsTo: ['coder'] },
  };
  const config = configOf({ tools: { deny: ['edit'] }, agents: { entries: { main, coder: {}, other: {} } } });
  const parent = actorOf(config, { ceiling: [{ name: 'inherited', deny: ['write'] }] });
  const child = (agentId, ceiling) => actorOf(config, { agentId, kind: 'hidden', ceiling });

  expect(effectiveTools(child('coder', ceilingFor(parent, 'coder'))).tools).toEqual([
    'read',
    'ls',
    'grep',
    'glob',
    'exec',
  ]);
  expect(removedBy(child('other', ceilingFor(parent, 'other')), 'exec')).toBe('inherited');
  expect(removedBy(child('coder', ceilingFor(parent)), 'exec')).toBe('inherited');
});
