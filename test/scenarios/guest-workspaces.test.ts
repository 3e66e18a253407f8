import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { guestWorkspace } from '@brood/service';
import { expect, test } from 'vitest';
import { startHost } from '../support/hosts.ts';
import { spawn, tool } from '../support/model.ts';
import { sessionPath } from '../support/spawning.ts';
import { prepareWorld, startWorld } from '../support/world.ts';
import { repositoryAt } from './projects-support.ts';

const FILES = {
  'AGENTS.md': 'Answer briefly.',
  'MEMORY.md': 'The operator likes tea.',
  'plan.txt': 'the operator’s plan',
  'skills/sums/SKILL.md': '---\ndescription: Adds numbers.\n---\nCarry the one.',
};

/** Makes the calls in the next model request for this task, and resolves to the request that has their results. */
async function callsIn(model, task, ...calls) {
  (await model.next(task)).reply(...calls);
  return model.next(task);
}

test("a guest works in a folder of its own, with the agent's instructions and skills and nothing else", async () => {
  const world = await startWorld({ files: FILES, config: { agents: { entries: { other: {} } } } });
  const { api, model, workspace, dataDir } = world;
  symlinkSync('..', join(workspace, '.claude'));
  const [acme, globex] = [await world.as('acme'), await world.as('globex')];
  const own = guestWorkspace(dataDir, 'acme');

  const session = await acme.start('First');
  const first = await model.next('First');
  expect(first.system).toMatch(/Answer briefly.*Adds numbers/s);
  expect(first.system).not.toContain('tea');
  expect(existsSync(own)).toBe(false);
  first.reply(
    tool('write', { path: 'MEMORY.md', content: 'Acme likes anvils.' }),
    tool('write', { path: 'sub/note.txt', content: 'below' }),
    tool('read', { path: join(workspace, 'skills/sums/SKILL.md') }),
    tool('read', { path: join(workspace, 'plan.txt') }),
    tool('exec', { command: `ls -A . ${workspace}` }),
  );
  const worked = await model.next('First');
  const [, , skill, plan, listing] = worked.toolResults.map((result) => JSON.stringify(result));
  expect(skill).toContain('Carry the one');
  expect(plan).toContain('outside the working folder');
  expect(listing).toContain('MEMORY.md');
  expect(listing).not.toContain('plan.txt');
  expect(readFileSync(join(workspace, 'MEMORY.md'), 'utf8')).toBe(FILES['MEMORY.md']);
  worked.reply('Done');
  await acme.ended(session.runId);

  const prompts = [];
  for (const [caller, agentId] of [
    [acme, 'other'],
    [globex, 'main'],
    [api, 'main'],
  ]) {
    await caller.start('Again', { agentId });
    const call = await model.next('Again');
    prompts.push(['anvils', 'tea'].filter((word) => call.system.includes(word)));
  }
  expect(prompts).toEqual([['anvils'], [], ['tea']]);

  await acme.spawn('Below', { cwd: 'sub' });
  expect((await callsIn(model, 'Below', tool('read', { path: 'note.txt' }))).toolResults[0]).toContain('below');
  for (const [path, body, code] of [
    ['/v1/spawns', { task: 'x', cwd: workspace }, 'cwd_not_allowed'],
    ['/v1/spawns', { task: 'x', cwd: own }, 'cwd_not_allowed'],
    ['/v1/spawns', { task: 'x', worktree: true }, 'project_not_allowed'],
    ['/v1/sessions', { cwd: workspace }, 'project_not_allowed'],
    ['/v1/schedules', { cron: '@daily', spawn: { task: 'x', cwd: workspace } }, 'cwd_not_allowed'],
  ])
    expect((await globex.request('POST', path, body)).body.code).toBe(code);

  // What an admin starts in a guest's session is the guest's, since the guest has written its context and reads its replies.
  const asked = await api.send(session.sessionKey, 'From support');
  const call = await model.next((one) => one.said.some((text) => text.includes('From support')));
  expect(call.system).not.toContain('tea');
  expect(await acme.run(asked.runId)).toMatchObject({ principal: 'acme' });
  const { messageId } = await api.send(session.sessionKey, 'One more thing');
  expect((await acme.ok('GET', `${sessionPath(session.sessionKey)}/pending`)).messages).toMatchObject([
    { messageId, principal: 'admin' },
  ]);
  const child = await api.tool(session.sessionKey, 'sessions_spawn', { task: 'Child' });
  expect(await api.run(child.runId)).toMatchObject({ principal: 'acme' });

  await api.ok('PATCH', '/v1/principals/globex', { workspace: 'shared' });
  const old = await globex.start('Shared', { cwd: workspace });
  const shared = await callsIn(model, 'Shared', tool('read', { path: 'plan.txt' }));
  expect(shared.toolResults[0]).toContain('operator’s plan');
  shared.reply('Done');
  await globex.ended(old.runId);

  // As after an upgrade, the session goes on, but not in the operator's folder.
  await api.ok('PATCH', '/v1/principals/globex', { workspace: null });
  await globex.send(old.sessionKey, 'Once more');
  const moved = await callsIn(model, 'Shared', tool('read', { path: 'plan.txt' }));
  expect(JSON.stringify(moved.toolResults)).not.toContain('operator’s plan');
  expect(moved.environments.at(-1)).toContain(guestWorkspace(dataDir, 'globex'));
});

test('a guest sees and uses only the agents, projects, tools and destinations that it was granted', async () => {
  const queueTool = { queue: 'calls', description: 'A tool.', parameters: { type: 'object' } };
  const config = ({ folder }) => ({
    agents: { defaults: { subagents: { allowAgents: ['*'] } }, entries: { other: {} } },
    projects: Object.fromEntries(['site', 'vault'].map((id) => [id, { path: repositoryAt(join(folder, id)) }])),
    queueTools: { lookup: queueTool, refund: queueTool },
    principals: {
      roles: { pro: { agents: ['main'], projects: ['site'], tools: ['look*'], deliverTo: [{ queue: 'pro-*' }] } },
    },
  });
  const world = await startWorld({ config });
  const { model, api } = world;
  const [plain, pro] = [await world.as('plain'), await world.as('pro', { role: 'pro' })];

  for (const [guest, fields, grant] of [
    [plain, { projectId: 'site', worktree: true }, 'projects'],
    [plain, { deliverTo: { queue: 'pro-results' } }, 'deliverTo'],
    [pro, { projectId: 'vault', worktree: true }, 'projects'],
    [pro, { deliverTo: { webhook: 'pro-hook' } }, 'deliverTo'],
    [pro, { agentId: 'other' }, 'agents'],
  ]) {
    const { status, body } = await guest.request('POST', '/v1/spawns', { task: 'x', ...fields });
    expect([status, body.error]).toEqual([403, expect.stringContaining(`\`${grant}\` of its token or role`)]);
  }
  expect((await pro.request('POST', '/v1/sessions', { agentId: 'other' })).body.code).toBe('agent_not_allowed');
  expect((await plain.ok('GET', '/v1/projects')).projects).toEqual([]);
  expect((await pro.ok('GET', '/v1/me')).agents).toEqual(['main']);

  await plain.start('Plain');
  expect((await model.next('Plain')).toolNames).not.toContain('lookup');
  const { sessionKey } = await pro.start('Pro', { deliverTo: { queue: 'pro-results' } });
  const call = await callsIn(
    model,
    'Pro',
    tool('agents_list'),
    tool('refund'),
    spawn('Elsewhere', { agentId: 'other' }),
    spawn('In the site', { projectId: 'site', worktree: true }),
  );
  expect(call.toolNames).toContain('lookup');
  expect(call.toolResults).toMatchObject([
    { agents: [{ id: 'main' }], projects: [{ id: 'site' }] },
    { code: 'tool_not_allowed' },
    { code: 'agent_not_allowed' },
    { status: 'accepted' },
  ]);
  expect((await model.next('In the site')).environments[0]).toContain('worktrees');
  const tools = `${sessionPath(sessionKey)}/tools`;
  expect(JSON.stringify(await pro.ok('GET', tools))).not.toContain('refund');
  expect((await api.ok('GET', tools)).removed.map(({ tool }) => tool)).toContain('refund');
});

test("a guest's turns go to the host that has its folder, whichever host admits them", async () => {
  const world = await prepareWorld();
  const { model } = world;
  const near = await startHost(world, 'near');
  await near.api.spawn('Write', { principal: 'acme' });
  (await callsIn(model, 'Write', tool('write', { path: 'note.txt', content: 'kept' }))).reply('Done');

  const far = await startHost(world, 'far');
  await far.api.spawn('Read', { principal: 'acme' });
  expect((await callsIn(model, 'Read', tool('read', { path: 'note.txt' }))).toolResults[0]).toContain('kept');
  expect(existsSync(guestWorkspace(far.dataDir, 'acme'))).toBe(false);
});
