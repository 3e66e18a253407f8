import { describe, expect, test } from 'vitest';
import { SCOPES } from '../config/scopes.ts';
import { ADMIN, canSee, isSandboxed, mayControl, mayMessage, mayRead } from './index.ts';
import { actorOf, configOf, GUEST, OPERATOR } from './testing/actors.ts';

test("what each scope may do to its own work, and to another's", () => {
  const rights = (scope, principalId) => {
    const { session } = actorOf(configOf(), { principalId });
    const allowed = Object.entries({ read: mayRead, message: mayMessage, control: mayControl });
    return allowed.flatMap(([name, may]) => (may({ id: 'me', scopes: [scope] }, session) ? name : [])).join(' ');
  };
  expect(Object.fromEntries(SCOPES.map((scope) => [scope, [rights(scope, 'me'), rights(scope, 'other')]]))).toEqual({
    'operator.admin': ['read message control', 'read message control'],
    'operator.write': ['read message control', 'read message'],
    'operator.read': ['read', 'read'],
    'operator.sessions.write': ['read message control', ''],
    'operator.sessions.read': ['read', ''],
  });
});

test("sessions are sandboxed by default, non-main spares only the main one, and a guest's always are", () => {
  const sandboxed = (sandbox, key, principal = ADMIN) =>
    isSandboxed(actorOf(configOf({ agents: { defaults: { sandbox } } }), { key }, { principal }));

  expect(sandboxed({}, 'agent:main:main')).toBe(true);
  expect(sandboxed({ mode: 'non-main' }, 'agent:main:main')).toBe(false);
  expect(sandboxed({ mode: 'non-main' }, 'agent:main:dashboard:1')).toBe(true);
  expect(sandboxed({ mode: 'off' }, 'agent:main:dashboard:1')).toBe(false);
  expect(sandboxed({ mode: 'off' }, 'agent:main:main', GUEST)).toBe(true);
});

describe('what a session sees', () => {
  function seen({ visibility, agentToAgent, mode = 'off', key = 'agent:main:dashboard:1', principal = OPERATOR }) {
    const agents = { defaults: { sandbox: { mode } }, entries: { coder: {} } };
    const config = configOf({ tools: { sessions: { visibility }, agentToAgent }, agents });
    const viewer = actorOf(config, { key }, { principal });
    const targets = {
      self: { key },
      child: { ancestors: [key] },
      coderChild: { ancestors: [key], agentId: 'coder' },
      peer: {},
      coder: { agentId: 'coder' },
      othersChild: { ancestors: [key], principalId: 'someone' },
    };
    const visible = ([, fields]) => canSee(viewer, actorOf(config, fields, { principal }).session);
    return Object.keys(Object.fromEntries(Object.entries(targets).filter(visible))).join(' ');
  }

  test.each([
    [{}, 'self child coderChild peer coder othersChild'],
    [{ visibility: 'agent' }, 'self child peer othersChild'],
    [{ visibility: 'tree' }, 'self child coderChild othersChild'],
    [{ visibility: 'tree', key: 'agent:main:main' }, 'self child coderChild peer othersChild'],
    [{ visibility: 'self' }, 'self'],
    [{ agentToAgent: { enabled: false } }, 'self child coderChild peer othersChild'],
    [{ agentToAgent: { allow: ['main'] } }, 'self child coderChild peer othersChild'],
    [{ agentToAgent: { allow: ['main', 'cod*'] } }, 'self child coderChild peer coder othersChild'],
    [{ mode: 'all' }, 'self child coderChild othersChild'],
    [{ principal: GUEST }, 'self child coderChild'],
  ])('with %j: %s', (settings, expected) => {
    expect(seen(settings)).toBe(expected);
  });
});
