import { expect, test } from 'vitest';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { prepareWorld, startWorld } from '../support/world.ts';

const files = { 'a.txt': 'alpha', 'b.txt': 'beta' };

function scriptFanOut(model) {
  model.on(/^Read /, (call) =>
    call.step === 0
      ? call.reply(tool('read', { path: call.task.slice(5) }))
      : call.reply(`It says ${call.toolResults[0]}`),
  );
  model.on('Survey', (call) =>
    call.step === 0
      ? call.reply(spawn('Read a.txt'), spawn('Read b.txt'), yieldTurn())
      : call.reply(call.results.map(({ result }) => result).join('; ')),
  );
}

test('a parent fans out over files and answers from its children, over HTTP', async () => {
  const { api, model } = await startWorld({ files });
  scriptFanOut(model);

  const { runId } = await api.start('Survey the files');

  expect(await api.ended(runId)).toMatchObject({
    status: 'done',
    result: 'It says alpha; It says beta',
    usage: { totalTokens: 220 },
    treeUsage: { totalTokens: 660 },
  });
  expect(model.calls('Survey')).toHaveLength(2);
});

test('a reply shares a commit with a read that is done at once, and is committed ahead of any other call', async () => {
  const { api, model, brood } = await startWorld({ files: { ...files, 'long.txt': 'line\n'.repeat(4_000_000) } });
  const appended = [];
  brood.store.onCommit = ({ effects }) => {
    const roles = effects.filter(({ type }) => type === 'append').map(({ entry }) => entry.role);
    if (roles.length > 0) appended.push(roles.join(' '));
  };
  const replies = [
    tool('read', { path: 'a.txt' }),
    tool('read', { path: 'long.txt', offset: 4_000_000 }),
    tool('write', { path: 'c.txt', content: 'gamma' }),
    'Done',
  ];
  model.on('Work', (call) => call.reply(replies[call.step]));

  await api.ended((await api.spawn('Work')).runId);

  await expect
    .poll(() => appended)
    .toEqual(['user user', 'assistant tool', 'assistant', 'tool', 'assistant', 'tool', 'assistant']);
});

test('a producer with stock BullMQ gets its receipt, and then the result on its own queue', async () => {
  const { model, producer, consumer } = await startWorld({ files });
  scriptFanOut(model);
  const results = consumer('results');
  const { add } = await producer();

  const job = { task: 'Survey the files', deliverTo: { queue: 'results' }, metadata: { ticket: 4711 } };
  const receipt = await add('spawn', job, { jobId: 'ticket-4711' });

  expect(receipt).toMatchObject({
    status: 'accepted',
    mode: 'run',
    context: 'isolated',
    resolvedModel: 'local/scripted',
  });
  expect(await results.until({ type: 'completed' })).toMatchObject({
    runId: receipt.runId,
    status: 'done',
    result: 'It says alpha; It says beta',
    metadata: { ticket: 4711 },
    idempotencyKey: 'ticket-4711',
  });
});

test('a watcher sees the whole tree, and its text as it is written', async () => {
  const { api, model } = await startWorld();
  const { sessionKey, runId } = await api.start('Delegate');
  const events = await api.events(sessionKey);

  (await model.next('Delegate')).reply(spawn('Think'), yieldTurn());
  const child = await model.next('Think');
  child.stream('Half a tho');

  expect(await events.until(({ type }) => type === 'delta')).toMatchObject({ text: 'Half a tho', offset: 0 });
  child.reply('ught');
  (await model.next('Delegate')).reply('Done');
  await events.until((event) => event.runId === runId && event.run?.status === 'done');
  expect(events.seen.find(({ run }) => run?.parentRunId === runId && run.status === 'done').run.result).toBe(
    'Half a thought',
  );
});

test('after kill -9 and a restart every parent finishes, and no finished step is repeated', async () => {
  const { model, launch } = await prepareWorld({ files });
  const first = await launch();
  const { runId } = await first.api.start('Survey the files');
  (await model.next('Survey')).reply(spawn('Read a.txt'), spawn('Read b.txt'), yieldTurn());
  for (const path of Object.keys(files)) (await model.next(path)).reply(tool('read', { path }));
  await Promise.all([model.next('a.txt'), model.next('b.txt')]);

  await first.kill();
  scriptFanOut(model);
  const second = await launch();

  expect(await second.api.ended(runId)).toMatchObject({ status: 'done', result: 'It says alpha; It says beta' });
  // Only the calls that were in flight are made again.
  expect(model.calls('a.txt').map(({ step }) => step)).toEqual([0, 1, 1]);
  expect(model.calls('Survey').map(({ step }) => step)).toEqual([0, 1]);
});
