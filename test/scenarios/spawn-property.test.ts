import { spawnSchema } from '@brood/shared';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { created } from '../support/spawning.ts';
import { startWorld } from '../support/world.ts';

const FLAG = [true, false, 'true'];
const TEXT = ['name', 'two words', '__proto__', 'constructor', 'half \ud83d', 'nul \0', '群'];
const PLAUSIBLE = {
  taskName: ['review', 'a_', 'last'],
  label: TEXT,
  agentId: ['main', 'reviewer', 'payroll', 'constructor'],
  user: ['admin', 'stranger'],
  context: ['fork', 'isolated'],
  runtime: ['subagent', 'acp'],
  resumeSessionId: TEXT,
  streamTo: ['parent'],
  model: ['local/other', 'other', 'local/', ...TEXT],
  thinking: ['off', 'high'],
  fastMode: [...FLAG, 'auto'],
  runTimeoutSeconds: [0, '600', 600.5, 2 ** 53 - 1, 1e300],
  cwd: ['src', '.', '..', 'src/a.txt', 'x'.repeat(4000), ...TEXT],
  projectId: ['p'],
  projectGitUrl: ['https://unlisted.invalid/a/b'],
  worktree: FLAG,
  worktreeName: ['fix'],
  worktreeBaseRef: ['HEAD', ...TEXT],
  check: ['true', ...TEXT],
  worktreeCarryChanges: FLAG,
  placement: [{ kind: 'local' }, { kind: 'profile', profileId: 'p' }, { os: 'linux' }],
  thread: FLAG,
  mode: ['run', 'session'],
  cleanup: ['keep', 'delete'],
  expectsCompletionMessage: FLAG,
  completionTarget: ['parent'],
  sandbox: ['inherit', 'require'],
  visible: FLAG,
  group: TEXT,
  collect: FLAG,
  groupId: TEXT,
  outputSchema: [{ type: 'string' }, '{"type":"array"}', { $ref: '#/nowhere' }, { pattern: '(' }, { $id: 7 }],
  lightContext: FLAG,
  attachments: TEXT.map((name) => [{ name, content: name }]),
  attachAs: TEXT.map((mountPath) => ({ mountPath })),
  tools: [{ deny: ['exec'] }, { allow: TEXT }],
  budget: [{ tokens: 90_000 }, { tokens: 2 ** 53 - 1 }, { usd: 1e-9 }, { usd: 1e300 }],
};

const anything = fc.oneof(fc.constantFrom(null, '', [], {}, ...TEXT), fc.jsonValue({ maxDepth: 2 }));
const mostly = (usual) => fc.oneof({ arbitrary: usual, weight: 7 }, { arbitrary: anything, weight: 1 });
const parameter = fc.oneof(
  ...Object.entries(PLAUSIBLE).map(([name, values]) => fc.tuple(fc.constant(name), mostly(fc.constantFrom(...values)))),
  fc.tuple(fc.constantFrom('task', 'channel', ...TEXT), anything),
);
const call = fc.array(parameter, { maxLength: 7 }).map((entries) => Object.fromEntries([['task', 'Work'], ...entries]));

test('the property below knows every parameter', () => {
  expect(['task', ...Object.keys(PLAUSIBLE)]).toEqual(Object.keys(spawnSchema.shape));
});

test('whatever it is given, admission answers; a refusal creates nothing; a corrected call is accepted', async () => {
  const limits = { maxChildrenPerAgent: 10_000, maxConcurrent: 1, allowAgents: ['reviewer'] };
  const world = await startWorld({
    files: { 'src/a.txt': 'a' },
    config: {
      agents: { defaults: { subagents: limits }, entries: { reviewer: {}, payroll: {} } },
      principals: { maxConcurrent: 1 },
      tools: { swarm: { maxConcurrent: 1 } },
      channels: { chat: { threads: true, deliverTo: { queue: 'chat' } } },
    },
  });
  const { api } = world;
  const guest = await world.as('guest');
  const asTool =
    (who, { sessionKey }) =>
    (args) =>
      who.tool(sessionKey, 'sessions_spawn', args);
  const callers = [
    asTool(api, await api.start()),
    asTool(api, await api.ok('POST', '/v1/channels/chat/messages', { message: 'Hello', sender: 'ann' })),
    asTool(guest, await guest.start()),
    async (args) => (await api.request('POST', '/v1/spawns', args)).body,
  ];
  const seen = { accepted: 0, corrected: 0, refused: 0 };

  const property = fc.asyncProperty(fc.nat(callers.length - 1), mostly(call), async (caller, args) => {
    const before = await created(world);
    const answer = await callers[caller](args);
    if (answer.status === 'accepted') return void seen.accepted++;
    expect(answer).toMatchObject({ status: expect.stringMatching(/^(error|forbidden)$/), error: expect.any(String) });
    expect(answer.code).not.toBe('internal_error');
    expect(await created(world)).toEqual(before);
    if (!answer.correctedCall) return void seen.refused++;
    expect(await callers[caller](answer.correctedCall)).toMatchObject({ status: 'accepted' });
    seen.corrected++;
  });
  await fc.assert(property, { seed: 3, numRuns: 400 });

  expect(Math.min(...Object.values(seen))).toBeGreaterThan(40);
});
