import { expect, test } from 'vitest';
import { isSummarising, tool } from '../support/model.ts';
import { conversationOf } from '../support/spawning.ts';
import { startWorld } from '../support/world.ts';

const WINDOW = 12_000;
const config = {
  models: { providers: { local: { models: [{ id: 'scripted', contextWindow: WINDOW, maxTokens: 1000 }] } } },
};

test('a session that keeps filling its window goes on from summaries, and its transcript keeps everything', async () => {
  const pages = Array.from({ length: 12 }, (_, n) => `page-${n} ${'text '.repeat(1500)}`);
  const { api, model } = await startWorld({ config, files: Object.fromEntries(pages.entries()) });
  let [read, summaries] = [0, 0];
  model.on('Read', (call) => call.reply(read < pages.length ? tool('read', { path: `${read++}` }) : 'All read'));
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

  (await model.next()).fail(400, "This model's maximum context length is 4096 tokens.");
  (await model.next(isSummarising)).reply('The gist');
  const retried = await model.next();
  retried.reply('Done');

  expect(conversationOf(retried)).toMatch(/The gist.*Late/);
  expect(conversationOf(retried)).not.toContain('Early');
  expect(await api.ended(runId)).toMatchObject({ status: 'done' });
});

test('an empty summary fails the run rather than replace its context', async () => {
  const { api, model } = await startWorld({ config });
  const { runId } = await api.start('Work');
  (await model.next()).reply(tool('ls'));
  (await model.next()).reply(tool('ls'), { usage: [WINDOW, 10] });

  (await model.next(isSummarising)).reply(' ');

  expect(await api.ended(runId)).toMatchObject({ status: 'failed', code: 'compaction_failed' });
});
