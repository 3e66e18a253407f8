import { mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { guestWorkspace } from '@brood/service';
import { expect, test } from 'vitest';
import { pdf, png } from '../../packages/media/src/testing/samples.ts';
import { cliIn, failure } from '../cli/processes.ts';
import { filesIn } from '../providers/rules.ts';
import { apiAt } from '../support/api.ts';
import { allMoved, inSqlite } from '../support/history.ts';
import { isSummarising, spawn, tool } from '../support/model.ts';
import { allBut, prepareWorld, startWorld } from '../support/world.ts';

const EVERYTHING = createRequire(join(import.meta.dirname, '../../services/run-executor/')).resolve(
  '@modelcontextprotocol/server-everything/dist/index.js',
);

const models = [{ id: 'scripted', contextWindow: 200_000, input: ['text', 'image', 'pdf'] }, { id: 'other' }];
const seeing = { models: { providers: { local: { models } } } };
const attachment = (name, bytes) => ({ name, content: bytes.toString('base64'), encoding: 'base64' });
const read = (path, more = {}) => tool('read', { path, ...more });
const kindsIn = ({ body }) => filesIn(body).map((file) => (file.startsWith('JVBER') ? 'pdf' : 'image'));
const wordsOf = ({ body }) => JSON.stringify(body);
async function stored(world) {
  await allMoved(world);
  return inSqlite(world, "select name from files where name like '%.png'");
}

function next(model, call, ...parts) {
  call.reply(...parts);
  return model.next();
}

test('images and PDFs from read, MCP and a steer reach a model that takes them, and another gets text', async () => {
  const files = {
    'a.png': await png(),
    'a.pdf': pdf('Revenue fell', 'Costs rose'),
    'bad.png': (await png()).subarray(0, 60),
  };
  const mcpServers = { all: { command: process.execPath, args: [EVERYTHING, 'stdio'] } };
  const { api, model, redis } = await startWorld({ files, config: { ...seeing, mcpServers } });
  const { sessionKey, runId } = await api.start('Look');
  const first = await model.next();
  await api.send(sessionKey, 'And this', { attachments: [attachment('b.png', await png(50, 50))] });
  const calls = [
    read('a.png'),
    read('a.pdf'),
    read('bad.png'),
    read('a.pdf', { offset: 4 }),
    tool('all__get-tiny-image'),
  ];
  const second = await next(model, first, ...calls);
  expect(kindsIn(second)).toEqual(['image', 'pdf', 'image', 'image']);
  expect(second.toolResults.slice(2, 4)).toEqual([expect.stringContaining('cannot be read'), '[Page 2]\nCosts rose\n']);
  second.reply('Seen');
  await api.ended(runId);

  await api.send(sessionKey, 'Again', { model: 'local/other' });
  const blind = await model.next();
  expect(kindsIn(blind)).toEqual([]);
  expect(wordsOf(blind)).toMatch(/a\.png\\", 64x48, is not shown: this model cannot take it.*Revenue fell/);

  const [transcript] = await redis.keys('{brood}:transcript:*');
  expect(filesIn(await redis.lrange(transcript, 0, -1))).toEqual([]);
});

test('an attachment outlasts a retry, a compaction, a fork and archiving, and goes with its last session', async () => {
  const world = await startWorld({ config: seeing });
  const { api, model } = world;
  model.on(isSummarising, (call) => call.reply('The gist'));
  const attachments = [attachment('a.png', await png()), { name: 'notes.txt', content: 'Only a file' }];
  const { childSessionKey: key, runId } = await api.spawn('Look', { attachments });
  const [image] = filesIn((await model.next()).body);
  await api.cancel(runId);
  await api.ok('POST', `/v1/runs/${runId}/retry`);
  const retried = await next(model, await model.next(), 'Looking', tool('ls'));
  const compacted = await next(model, retried, tool('ls'), { usage: [190_000, 10] });
  expect(wordsOf(compacted)).toContain('The gist');
  compacted.reply(spawn('Forked', { context: 'fork', cleanup: 'delete', expectsCompletionMessage: false }));
  const [fork, parent] = [await model.next('Forked'), await model.next()];
  for (const call of [retried, compacted, fork]) expect(filesIn(call.body)).toEqual([image]);
  const [{ childSessionKey: forkKey }] = parent.toolResults;
  for (const call of [fork, parent]) call.reply('Done');
  await expect.poll(() => api.ok('GET', `/v1/sessions/${forkKey}`)).toMatchObject({ archived: true });

  const [{ media }] = await api.history(key);
  expect(media).toMatchObject([{ name: 'a.png', mediaType: 'image/png', width: 64, height: 48 }]);
  const download = ({ url, token }, id) =>
    fetch(`${url}/v1/sessions/${key}/media/${id}`, { headers: { authorization: `Bearer ${token}` } });
  const response = await download(api, media[0].id);
  expect(response.headers.get('content-type')).toBe('image/png');
  expect(Buffer.from(await response.arrayBuffer()).toString('base64')).toBe(image);
  expect((await download(await world.as('guest'), media[0].id)).status).toBe(404);
  expect((await download(api, '..%2F..%2F..%2Ftoken')).status).toBe(404);

  await api.ok('DELETE', `/v1/sessions/${key}`);
  await expect.poll(() => stored(world)).toHaveLength(1);
  await api.send(forkKey, 'Once more');
  expect(filesIn((await model.next()).body)).toEqual([image]);
  await api.ok('DELETE', `/v1/sessions/${forkKey}`);
  await expect.poll(() => stored(world)).toEqual([]);
});

test('a bad attachment is refused to its sender, and a repeated request stores its files once', async () => {
  const world = await startWorld({ config: seeing });
  const post = (attachments, key) =>
    world.api.request('POST', '/v1/sessions', { message: 'Look', attachments }, { 'idempotency-key': key });
  const refused = await post([attachment('a.png', Buffer.from('not an image'))], 'bad');
  expect(refused).toMatchObject({ status: 400, body: { error: expect.stringContaining('"a.png" is not a PNG') } });
  for (let n = 0; n < 2; n++) expect((await post([attachment('a.png', await png())], 'good')).status).toBe(201);
  expect(await stored(world)).toHaveLength(1);
});

test('the command line attaches files, and lists them in the log', async () => {
  const world = await startWorld({ files: { 'a.png': await png() }, config: seeing });
  const { brood } = await cliIn(world);
  const { runId } = await world.api.start('Wait');
  const first = await world.model.next();
  const send = (name) => brood(['send', runId, 'Look', '--attach', join(world.workspace, name)]);
  const [, missing] = await Promise.all([send('a.png'), send('gone.png')]);
  expect(missing).toMatchObject(failure('cannot attach'));
  expect(kindsIn(await next(world.model, first, tool('ls')))).toEqual(['image']);
  expect((await brood(['logs', runId])).stdout).toContain('[a.png: image/png, ');
});

// The last is llama.cpp's answer: ggml-org/llama.cpp#15377.
test.for([
  ['two images at once', 400, (sizes) => sizes.length > 1, [[40], [41], [42]]],
  ['one image', 400, (sizes) => sizes.includes(41), [[40], [40], [40, 42]]],
  ['every image', 500, (sizes) => sizes.length > 0, [[], [], []]],
])('a provider that refuses %s fails no run', async ([, status, refuses, expected]) => {
  const files = { 41: await png(41), 42: await png(42) };
  const { api, model } = await startWorld({ files, config: seeing });
  const widthsIn = ({ body }) => filesIn(body).map((file) => Buffer.from(file, 'base64').readUInt32BE(16));
  const replies = [read('41'), read('42'), tool('ls'), 'Done'];
  const accepted = [];
  model.on(/./, (call) => {
    if (refuses(widthsIn(call))) return call.fail(status, 'image input is not supported');
    accepted.push(widthsIn(call));
    call.reply(replies.shift());
  });
  const { runId } = await api.start('Look', { attachments: [attachment('40', await png(40))] });

  expect(await api.ended(runId)).toMatchObject({ status: 'done' });
  expect(accepted.slice(0, 3)).toEqual(expected);
  // What was left out stays out, so the last request was accepted at once, and begins with the one before it.
  const [before, last] = model.calls().slice(-2);
  expect(last.body.messages.slice(0, before.body.messages.length)).toEqual(before.body.messages);
  expect(refuses(widthsIn(before))).toBe(false);
});

test('a reply that the provider filters is not asked for again without its images', async () => {
  const { api, model } = await startWorld({ config: seeing });
  model.on(/./, (call) => call.reply('I cannot', { finish: 'content_filter' }));
  const { runId } = await api.start('Look', { attachments: [attachment('a.png', await png())] });

  expect(await api.ended(runId)).toMatchObject({ code: 'model_error' });
  expect(model.calls()).toHaveLength(1);
});

test('a run that waits for the database to give it an image is charged nothing for that', async () => {
  const world = await prepareWorld({ config: seeing });
  const { api } = await world.inProcess(allBut('run-executor'));
  const { runId } = await api.start('Look', { attachments: [attachment('a.png', await png())] });
  await expect.poll(() => stored(world)).toHaveLength(1);
  inSqlite(world, 'alter table files rename to away');
  await world.inProcess(['run-executor']);
  await api.reaches(runId, { waitingFor: 'history' });

  expect(await api.cancel(runId)).toMatchObject({ status: 'cancelled' });
  expect(await api.ended(runId)).toMatchObject({ treeUsage: { totalTokens: 0, unknownTokens: 0 } });
});

test("a guest's stored files have a limit, and deleting a session makes room", async () => {
  const config = { ...seeing, principals: { maxDiskMb: 1 } };
  const world = await startWorld({ config });
  const { api, model } = world;
  const guest = async (name) => apiAt(api.url, (await api.ok('POST', '/v1/tokens', { name })).token);
  const [acme, bolt] = [await guest('acme'), await guest('bolt')];
  model.on('Keep', (call) => call.reply('Kept'));
  const image = await png();
  const many = await Promise.all(Array.from({ length: 16 }, async (_, n) => attachment(`${n}.png`, await png(n + 1))));
  const attachments = [attachment('a.png', image)];
  const fill = async (client) => {
    const started = await client.start('Keep', { attachments: many });
    await client.ended(started.runId);
    await allMoved(world);
    return started;
  };
  const { sessionKey } = await fill(acme);

  const refused = { status: 403, body: { code: 'storage_full' } };
  expect(await acme.request('POST', '/v1/sessions', { message: 'Keep', attachments })).toMatchObject(refused);
  expect(await acme.request('POST', '/v1/spawns', { task: 'Keep', attachments })).toMatchObject(refused);
  await acme.start('Look');
  const first = await model.next('Look');
  const workspace = guestWorkspace(world.dataDir, 'acme');
  mkdirSync(workspace, { recursive: true });
  writeFileSync(join(workspace, 'a.png'), image);
  first.reply(read('a.png'));
  const second = await model.next('Look');
  expect(second.toolResults[0]).toContain('principals.maxDiskMb');
  expect(kindsIn(second)).toEqual([]);

  await bolt.start('Keep', { attachments });
  await fill(api);
  await api.start('Keep', { attachments });

  await acme.ok('DELETE', `/v1/sessions/${encodeURIComponent(sessionKey)}`);
  await allMoved(world);
  second.reply(read('a.png'));
  expect(kindsIn(await model.next('Look'))).toEqual(['image']);
});
