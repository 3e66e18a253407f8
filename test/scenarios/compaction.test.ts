import { expect, test } from 'vitest';
import { isSummarising, spawn, tool, yieldTurn } from '../support/model.ts';
import { conversationOf } from '../support/spawning.ts';
import { prepareWorld, startWorld } from '../support/world.ts';

const WINDOW = 12_000;
const withWindow = (contextWindow) => ({
  models: { providers: { local: { models: [{ id: 'scripted', contextWindow, maxTokens: 1000 }] } } },
});
const config = withWindow(WINDOW);
const TOO_LONG = "This model's maximum context length is 4096 tokens.";
const numbered = (count) => Array.from({ length: count }, (_, n) => `line-${n}. ${'text '.repeat(30)}`);
const linesIn = (call) => conversationOf(call).match(/line-\d+\./g) ?? [];

test('a session that keeps filling its window goes on from summaries, and its transcript keeps everything', async () => {
  const pages = Array.from({ length: 12 }, (_, n) => `page-${n} ${'text '.repeat(1500)}`);
  const { api, model } = await startWorld({ config });
  let [read, summaries] = [0, 0];
  model.on('Read', (call) => call.reply(...(read < pages.length ? [pages[read++], tool('ls')] : ['All read'])));
  model.on(isSummarising, (call) => call.reply(`summary-${++summaries}`));

  const task = `Read every page. ${'Take care. '.repeat(400)}End in capitals.`;
  const { runId, childSessionKey } = await api.spawn(task, { attachments: [{ name: 'hints.txt', content: 'x' }] });

  expect(await api.ended(runId)).toMatchObject({ status: 'done', result: 'All read' });
  expect(summaries).toBeGreaterThan(1);
  expect(conversationOf(model.calls(isSummarising)[0])).toContain('page-0');
  expect(conversationOf(model.calls(isSummarising)[1])).toContain('summary-1');
  for (const { body } of model.calls()) expect(JSON.stringify(body).length / 4).toBeLessThan(WINDOW);
  const last = conversationOf(model.calls().at(-1));
  for (const kept of [`summary-${summaries}`, task, 'hints.txt', 'page-11']) expect(last).toContain(kept);
  expect(last).not.toMatch(/page-0|summary-1\b/);
  const history = JSON.stringify(await api.history(childSessionKey));
  for (const page of pages) expect(history).toContain(page);
});

test('a message that arrives at a full session follows the summary, word for word', async () => {
  const { api, model } = await startWorld({ config });
  const { sessionKey, runId } = await api.start('First question');
  (await model.next()).reply('First answer', { usage: [WINDOW - 500, 10] });
  await api.ended(runId);

  await api.send(sessionKey, 'Second question');
  (await model.next(isSummarising)).reply('The gist');

  expect((await model.next()).said).toEqual(['A summary of the conversation so far:\nThe gist\n\nSecond question']);
});

test('a provider that says the context is too long gets a summary instead', async () => {
  const { api, model } = await startWorld();
  const { runId } = await api.start('Work');
  for (const said of ['Early', 'Late']) (await model.next()).reply(said, tool('ls'));

  (await model.next()).fail(400, TOO_LONG);
  (await model.next(isSummarising)).reply('The gist');
  const retried = await model.next();
  retried.reply('Done');

  expect(conversationOf(retried)).toMatch(/The gist.*Late/);
  expect(conversationOf(retried)).not.toContain('Early');
  expect(await api.ended(runId)).toMatchObject({ status: 'done' });
});

test('old tool output is set aside with no summary, and can be read again by a session that has no session tools', async () => {
  const pages = Array.from({ length: 6 }, (_, n) => `page-${n} ${'text '.repeat(1800)}end-${n}`);
  const { api, model } = await startWorld({ config, files: Object.fromEntries(pages.entries()) });
  await api.spawn('Read', { tools: { allow: ['read'] } });
  let call = await model.next();
  const use = async (name, args) => {
    call.reply(tool(name, args));
    call = await model.next();
    return call.body.messages.at(-1).content;
  };
  expect(call.toolNames).toEqual(['read']);
  for (const path of pages.keys()) await use('read', { path: `${path}` });

  expect(conversationOf(call)).not.toContain('end-0');
  expect(conversationOf(call)).toContain('end-5');
  const pointer = /read_transcript (\{.*\})/.exec(call.body.messages[3].content)[1];
  const [start, next] = (await use('read_transcript', pointer)).split(/\n\[For more: (.*)\]$/);
  expect(start + (await use('read_transcript', next))).toBe(pages[0]);
  expect(await use('read_transcript', { query: 'END-1' })).toContain('text end-1');
  expect(await use('read_transcript', { entry: 9999 })).toContain('invalid_arguments');
  expect(model.calls(isSummarising)).toEqual([]);
});

test("a step's results that pass the window are set aside too, and a fork's pointers lead to them", async () => {
  const pages = ['a', 'b', 'c'].map((name) => [name, `${'text '.repeat(100)}middle-${name} ${'text '.repeat(4000)}`]);
  const { api, model } = await startWorld({ config, files: Object.fromEntries(pages) });
  const { sessionKey, runId } = await api.send('agent:main:main', 'Before the reset');
  (await model.next()).reply('Secret');
  await api.ended(runId);
  await api.ok('POST', `/v1/sessions/${sessionKey}/reset`);
  await api.send(sessionKey, 'Lead');
  (await model.next()).reply(...pages.map(([path]) => tool('read', { path })));
  const call = await model.next();
  expect(JSON.stringify(call.body).length / 4).toBeLessThan(WINDOW);

  call.reply(spawn('Fork', { context: 'fork' }), tool('read_transcript', { query: 'Secret' }));

  expect((await model.next('Lead')).toolResults[1]).toBe('No entry holds that text.');
  const fork = await model.next('Fork');
  const results = fork.body.messages.filter(({ role }) => role === 'tool');
  fork.reply(tool('read_transcript', /read_transcript (\{.*\})/.exec(results[1].content)[1]));
  expect((await model.next('Fork')).toolResults[0]).toContain('middle-b');
});

test('all 25 results of 11 KB reach the summariser whole, and each part goes on from the one before', async () => {
  const subagents = { maxChildrenPerAgent: 25, maxConcurrent: 25 };
  const { api, model } = await startWorld({ config: { ...withWindow(100_000), agents: { defaults: { subagents } } } });
  const answers = Array.from({ length: 25 }, (_, n) => `start-${n} ${'x'.repeat(11_000)} end-${n}`);
  let [steps, summaries] = [0, 0];
  model.on('Lead', (call) => {
    const batch = [0, 1, 2, 3, 4].map((n) => spawn(`Child ${steps * 5 + n}`));
    if (++steps <= 5) call.reply(...batch, yieldTurn());
    else call.reply(...(steps === 6 ? [tool('ls'), { usage: [90_000, 10] }] : ['Done']));
  });
  model.on(/^Child/, (call) => call.reply(answers[call.task.split(' ')[1]]));
  model.on(isSummarising, (call) => call.reply(`summary-${++summaries}`));

  expect(await api.ended((await api.start('Lead')).runId)).toMatchObject({ status: 'done' });

  const seen = model.calls(isSummarising).map(conversationOf);
  expect(answers.filter((answer) => !seen.some((part) => part.includes(answer)))).toEqual([]);
  expect(seen).toHaveLength(2);
  expect(seen[1]).toContain('summary-1');
  expect(model.calls().at(-1).said[0]).toContain('summary-2');
  expect(model.calls().at(-1).blocks).toContain('Recently Completed');
});

test('a task of 300 KB stays whole through compactions', async () => {
  const { api, model } = await startWorld({ config: withWindow(100_000) });
  const task = `Work. ${'Some background. '.repeat(17_650)}Answer in capitals.`;
  let steps = 0;
  model.on(/./, (call) => call.reply(...(++steps < 12 ? ['note '.repeat(2500), tool('ls')] : ['DONE'])));
  model.on(isSummarising, (call) => call.reply('The gist'));

  expect(await api.ended((await api.spawn(task)).runId)).toMatchObject({ status: 'done' });

  expect(model.calls(isSummarising).length).toBeOneOf([2, 3, 4]);
  expect(model.calls((call) => !isSummarising(call) && call.task !== task)).toHaveLength(0);
});

test('a message that can never fit fails unsent, and the next one finds it summarised in parts', async () => {
  const { api, model } = await startWorld({ config });
  const lines = numbered(400);
  const { runId, sessionKey } = await api.start(lines.join('\n'));
  expect(await api.ended(runId)).toMatchObject({ code: 'context_overflow', error: expect.stringContaining('12000') });
  expect(model.calls()).toEqual([]);
  model.on(isSummarising, (call) => call.reply('The gist'));

  await api.send(sessionKey, 'Shorter');

  expect((await model.next()).said.join()).toMatch(/The gist.*Shorter/s);
  expect(model.calls(isSummarising).flatMap(linesIn)).toHaveLength(lines.length);
});

/** A session whose next message needs a summary of 300 lines, in more than one part. */
async function overfill({ api, model }) {
  const { runId, sessionKey } = await api.start('Talk');
  (await model.next()).reply(numbered(300).join('\n'));
  await api.ended(runId);
  return api.send(sessionKey, 'Go on');
}

test('an interrupted compaction goes on after its last finished part', async () => {
  const world = await prepareWorld({ config });
  const { model } = world;
  const brood = await world.inProcess();
  await overfill({ ...brood, model });
  const first = await model.next(isSummarising);
  first.reply('Part one');
  const second = await model.next(isSummarising);

  await brood.stop();
  await world.inProcess();

  expect((await model.next(isSummarising)).body).toEqual(second.body);
  expect(conversationOf(second)).toContain('Part one');
  expect([...linesIn(first), ...linesIn(second)]).toHaveLength(300);
});

test('a summary that is empty, cut off or refused as too long is asked for again, and no line is skipped', async () => {
  const world = await startWorld({ config });
  const { model } = world;
  const faults = [
    (call) => call.reply(' '),
    (call) => call.fail(400, TOO_LONG),
    (call) => call.reply('Half', { finish: 'length' }),
  ];
  const seen = [];
  await overfill(world);

  let call = await model.next();
  for (; isSummarising(call); call = await model.next()) {
    const fault = faults.shift();
    if (fault) fault(call);
    else call.reply(`Lines up to ${seen.push(...linesIn(call))}`);
  }

  expect(seen).toEqual(numbered(300).map((line) => line.split(' ')[0]));
  expect(call.said[0]).toContain('Lines up to 300');
});

test.each([[[' ']], [['Half', { finish: 'length' }]]])(
  'a summariser that always answers %j fails the run, and the context stays whole',
  async (reply) => {
    const world = await startWorld({ config });
    const { api, model } = world;
    model.on(isSummarising, (call) => call.reply(...reply));
    const { runId, sessionKey } = await overfill(world);
    expect(await api.ended(runId)).toMatchObject({ status: 'failed', code: 'compaction_failed' });
    const failed = model.calls(isSummarising).length;
    model.on(isSummarising, (call) => call.reply('The gist'));

    await api.send(sessionKey, 'Again');

    await model.next();
    expect(model.calls(isSummarising).slice(failed).flatMap(linesIn)).toHaveLength(300);
  },
);
