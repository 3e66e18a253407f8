import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { Brood } from 'brood/client';
import { expect, test } from 'vitest';
import { allow, decide, pending } from '../support/approvals.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

const exec = (command, more = {}) => tool('exec', { command, ...more });
const ASK = [{ tool: 'exec', command: 'touch' }];

test("a grandchild's calls are asked together, and each is made as decided", async () => {
  const { api, model, consumer, producer, as, redis } = await startWorld();
  const [results, jobs, guest] = [consumer('results'), await producer(), await as('guest')];
  const ann = await as('ann');
  const request = {
    task: 'top',
    principal: 'ann',
    tools: { ask: ASK },
    deliverTo: { queue: 'results' },
    metadata: { ticket: 7 },
  };
  const top = await jobs.add('spawn', request);
  const first = await model.next('top');
  expect(JSON.stringify(first.body.tools)).not.toMatch(/"ask(_user)?"/);
  first.reply(spawn('middle', { label: 'Middle' }), yieldTurn());
  (await model.next('middle')).reply(spawn('bottom'), yieldTurn());
  const events = await api.events(top.childSessionKey);
  (await model.next('bottom')).reply(exec('ls'), exec('true && touch a'), exec('touch b'));

  const [a, b] = await pending(api, 2);
  expect(a).toMatchObject({ kind: 'tool', tool: 'exec', args: { command: 'true && touch a' }, treeId: top.runId });
  expect(a.chain).toMatchObject([{ runId: top.runId, task: 'top' }, { label: 'Middle' }, { runId: a.runId }]);
  expect(await api.run(a.runId)).toMatchObject({ status: 'waiting', waitingFor: 'approval' });
  expect(await results.until({ id: a.id })).toMatchObject({ type: 'approval', ...a, metadata: { ticket: 7 } });
  expect((await events.until(({ type }) => type === 'approval')).approval).toEqual(a);
  const late = await api.events(top.childSessionKey);
  expect((await late.until(({ approval }) => approval?.id === b.id)).approval).toEqual(b);
  const page = await api.ok('GET', `/v1/approvals?limit=1&treeId=${top.runId}`);
  expect([...page.approvals, ...(await pending(api, 1, `?cursor=${page.nextCursor}`))]).toEqual([a, b]);

  expect(await pending(ann, 2)).toEqual([a, b]);
  for (const query of ['', `?runId=${a.runId}`, `?treeId=${top.runId}`]) await pending(guest, 0, query);
  expect((await decide(guest, a, { decision: 'allow' })).status).toBe(404);
  const colleague = await as('colleague', { scopes: ['operator.write'] });
  expect((await decide(colleague, a, { decision: 'allow' })).body.code).toBe('not_controller');
  for (const body of [{}, { answer: 'yes' }, { decision: 'deny', scope: 'tree' }])
    expect((await decide(api, a, body)).status).toBe(400);

  // A steer does not decide.
  await api.send(a.sessionKey, 'Yes, go ahead');
  const allowing = { approvalId: a.id, decision: 'allow' };
  expect(await jobs.add('decide', { ...allowing, principal: 'guest' })).toMatchObject({ code: 'not_found' });
  const allowed = await jobs.add('decide', allowing);
  expect(allowed).toMatchObject({ status: 'allowed', scope: 'once', decidedBy: 'queue' });
  expect(await decide(api, a, { decision: 'deny' })).toMatchObject({ status: 409, body: { code: 'already_decided' } });
  await decide(ann, b, { decision: 'deny', message: 'Not that one' });
  await events.until(({ approval }) => approval?.status === 'denied');

  const next = await model.next('bottom');
  expect(next.toolResults[2]).toMatchObject({ code: 'approval_denied', message: 'Not that one' });
  expect(next.said.at(-1)).toContain('Yes, go ahead');
  next.reply(exec('ls'));
  expect((await model.next('bottom')).toolResults[0]).toMatch(/^a\n(?!b)/);
  expect(await redis.keys('{brood}:approvals:*')).toEqual([]);
  events.close();
  late.close();
});

test("a guest allows what she or a rule has left to her, and never what the operator's rules name", async () => {
  const ask = [...ASK, { tool: 'write', guestMayAllow: true }, { tool: 'write', path: 'prices' }];
  const { api, model, as, producer } = await startWorld({ config: { tools: { ask } } });
  const [ann, jobs] = [await as('ann'), await producer()];
  const write = (path) => tool('write', { path, content: 'x' });
  await ann.spawn('hers', { tools: { ask: ['exec', { tool: 'write', path: '*', guestMayAllow: true }] } });
  (await model.next('hers')).reply(exec('ls'), write('notes'), exec('touch a'), write('prices'));
  const [ls, notes, touch, prices] = await pending(ann, 4);
  expect([ls, notes, touch, prices].map(({ needsOperator }) => needsOperator)).toEqual([
    undefined,
    undefined,
    true,
    true,
  ]);
  for (const hers of [ls, notes]) await allow(ann, hers, 'tree');
  for (const theirs of [touch, prices])
    expect(await decide(ann, theirs, { decision: 'allow' })).toMatchObject({
      status: 403,
      body: { code: 'operator_required' },
    });
  expect((await decide(ann, touch, { decision: 'deny' })).body.status).toBe('denied');
  await allow(api, prices);

  // A back end's own rule is the operator's, and a decision that it passes on for her has only her rights.
  await jobs.add('spawn', { task: 'theirs', principal: 'ann', tools: { ask: ['exec'] } });
  (await model.next('theirs')).reply(exec('ls'));
  const allowing = { approvalId: (await pending(ann))[0].id, decision: 'allow' };
  expect(await jobs.add('decide', { ...allowing, principal: 'ann' })).toMatchObject({ code: 'operator_required' });
  expect(await jobs.add('decide', allowing)).toMatchObject({ status: 'allowed' });
});

test('allowing for the tree covers the same command in its other runs, and nothing else', async () => {
  const { api, model } = await startWorld({ config: { tools: { subagents: { tools: { ask: ASK } } } } });
  await api.start('top');
  (await model.next('top')).reply(spawn('one'), spawn('two'), yieldTurn());
  for (const task of ['one', 'two']) (await model.next(task)).reply(exec('touch a'));
  await allow(api, (await pending(api, 2))[0], 'tree');
  (await model.next('one')).reply(exec('touch a'), exec('touch a; touch b'));
  (await model.next('two')).reply(exec('cat', { background: true }));
  const started = await model.next('two');
  const [sessionId] = /(?<=sessionId )[^.]+/.exec(started.toolResults[0]);
  started.reply(tool('process', { action: 'write', sessionId, data: 'tou' }));
  await api.spawn('elsewhere');
  (await model.next('elsewhere')).reply(exec('touch a'));

  const asked = await pending(api, 3);
  expect(asked.map(({ args }) => args.command ?? args.data).sort()).toEqual(['tou', 'touch a', 'touch a; touch b']);
  // This run cannot leave its executor, where its command is.
  const write = asked.find(({ tool }) => tool === 'process');
  expect(await api.run(write.runId)).toMatchObject({ status: 'waiting', waitingFor: 'approval' });
  await allow(api, write);
  expect((await model.next('two')).toolResults).toEqual(['Sent. Poll for the output.']);
});

test('a path holds through .., links and searches, and a check is a command', async () => {
  const ask = [{ tool: ['read', 'write'], path: ['secrets', '*.pem', 'current/app.env'] }, ...ASK];
  const files = { 'secrets/key': 'k', 'src/a.ts': 'a', 'v2/app.env': 'e' };
  const { api, model, workspace } = await startWorld({ config: { tools: { ask } }, files });
  symlinkSync('../secrets', join(workspace, 'src/link'));
  symlinkSync('v2', join(workspace, 'current'));
  const paths = ['src/../secrets/key', 'src/link/key', join(workspace, 'a/b.PEM'), 'v2/app.env'];
  const { runId } = await api.spawn('paths');
  const harmless = [tool('read', { path: 'src/a.ts' }), tool('grep', { pattern: 'a', path: 'src' })];
  const reads = paths.map((path) => tool('read', { path }));
  (await model.next('paths')).reply(...harmless, ...reads, tool('grep', { pattern: 'k' }));
  expect((await pending(api, 5)).map(({ args }) => args.path)).toEqual([...paths, undefined]);

  await api.cancel(runId);
  const all = await pending(api, 5, `?runId=${runId}&status=withdrawn`);
  expect((await decide(api, all[0], { decision: 'allow' })).status).toBe(409);
  await api.ok('POST', `/v1/runs/${runId}/retry`);
  const retried = await model.next('paths');
  expect(retried.body.messages.filter(({ content }) => /It was not made/.test(content))).toHaveLength(5);
  retried.reply(exec('ln -s secrets new'), tool('write', { path: 'new/key', content: 'x' }));
  const [write] = await pending(api);
  expect(write.args.path).toBe('new/key');
  await api.send(write.sessionKey, 'Stop that', { queueMode: 'interrupt' });
  expect((await model.next('paths')).toolResults[1].code).toBe('approval_withdrawn');
  expect(readFileSync(join(workspace, 'secrets/key'), 'utf8')).toBe('k');

  const checked = await api.spawn('checked', { check: 'touch checked' });
  (await model.next('checked')).reply('Done');
  await allow(api, (await pending(api))[0]);
  expect(await api.ended(checked.runId)).toMatchObject({ result: 'Done', check: { status: 'passed' } });
});

test('session and queue tools wait too, and a producer decides over Redis', async () => {
  const queueTools = { refund: { queue: 'refunds', description: 'Refund.', parameters: { type: 'object' } } };
  const tools = { ask: ['refund', 'sessions_spawn'] };
  const { model, consumer, redisUrl } = await startWorld({ config: { queueTools, tools } });
  const refunds = consumer('refunds');
  const brood = new Brood({ redis: redisUrl });
  const handle = await brood.spawn('decided');
  (await model.next('decided')).reply(spawn('refused'), spawn('allowed'), tool('refund', { usd: 5 }));
  for await (const { approval } of handle.events()) {
    await brood.approvals.decide(approval.id, { decision: approval.args.task === 'refused' ? 'deny' : 'allow' });
    if (approval.tool === 'refund') break;
  }
  await brood.close();
  await model.next('allowed');
  await refunds.until();
  expect(refunds.received).toMatchObject([{ args: { usd: 5 } }]);
  expect(model.calls('refused')).toEqual([]);
});

test('questions come from any depth of an attended tree', async () => {
  const channels = { chat: { deliverTo: { queue: 'chat' }, attended: true } };
  const { api, model, consumer } = await startWorld({ config: { channels } });
  const chat = consumer('chat');
  const brood = new Brood({ url: api.url, token: api.token });
  await api.ok('POST', '/v1/channels/chat/messages', { message: 'top', sender: 'ann' });
  (await model.next('top')).reply(spawn('child'), yieldTurn());
  (await model.next('child')).reply(tool('ask_user', { question: 'Which?', choices: ['A', 'B'] }), tool('ask_user'));
  const question = await chat.until({ type: 'approval' });
  expect(question).toMatchObject({ kind: 'question', question: 'Which?', choices: ['A', 'B'], peer: 'ann' });
  await expect(brood.approvals.decide(question.id, { decision: 'allow' })).rejects.toThrow('takes an answer');
  await brood.approvals.decide(question.id, { answer: 'B' });
  const answered = await model.next('child');
  expect(answered.toolResults).toMatchObject([{ status: 'answered', answer: 'B' }, { code: 'invalid_arguments' }]);

  answered.reply(tool('ask_user', { question: 'And then?' }));
  await pending(api);
  await api.send(question.sessionKey, 'Then C');
  const steered = await model.next('child');
  expect(steered.toolResults).toMatchObject([{ code: 'approval_withdrawn' }]);
  expect(await brood.approvals.list()).toEqual([]);
  steered.reply(yieldTurn({ waitFor: 'message', acknowledgment: 'May I go on?' }));
  await api.reaches(question.runId, { waitingFor: 'message', question: 'May I go on?' });

  await api.cancel((await api.run(question.runId)).treeId);
  await chat.until({ type: 'progress', code: 'cancelled' });
  const { webhooks, components } = await api.ok('GET', '/openapi.json');
  const ajv = new Ajv2020({ strict: false, validateFormats: false });
  const fits = (type, value) =>
    ajv.validate({ ...webhooks[type].post.requestBody.content['application/json'].schema, components }, value);
  expect(chat.received.filter((delivery) => !fits(delivery.type, delivery))).toEqual([]);
  expect(fits('approval', { ...question, question: undefined })).toBe(false);
  expect(components.schemas.RunCode.enum).toContain('budget_exceeded');
});
