// What a transcript shows must be true, and stay where the reader left it.
import { expect, test } from 'vitest';
import { png } from '../../packages/media/src/testing/samples.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';
import { accessibilityFaults, click, details, log, openDashboard, shows } from './page.ts';

const callRow = (page, text) => log(page).locator('.fold-row').filter({ hasText: text });
const topOf = async (locator) => Math.round((await locator.boundingBox()).y);
/** The page adjusts its scroll position as a frame is drawn. */
const drawn = (page) =>
  page.evaluate(
    () => new Promise((done) => globalThis.requestAnimationFrame(() => globalThis.requestAnimationFrame(done))),
  );

test('Markdown is drawn as it is meant, on a phone too, and code is highlighted and copied', async () => {
  const { api, model } = await startWorld();
  const { sessionKey } = await api.start('Write');
  const code = 'const tag = "<b>&amp;</b>";';
  const row = (...cells) => `|${cells.join('|')}|`;
  const words = 'a rather long description of this row';
  const table = [row(...'abcdef'), row(...'------'), row(words, 1234, words, words, words, words)].join('\n');
  const text = 'R&amp;D &lt;img src=x&gt; &#38;amp; `&amp;` **注意：**这里[a](https://example.com/?a&amp;b)';
  (await model.next()).reply(`${text}\n\n${table}\n\n\`\`\`js\n${code}\n\`\`\`\n\n\`\`\`unheard-of\nplain\n\`\`\``);
  const permissions = ['clipboard-read', 'clipboard-write'];
  const page = await openDashboard(api, sessionKey, { viewport: { width: 390, height: 800 }, permissions });

  await shows(log(page), 'R&D <img src=x> &amp; &amp; 注意：这里');
  expect(await log(page).locator('strong').allInnerTexts()).toEqual(['注意：']);
  expect(await log(page).getByRole('link').getAttribute('href')).toBe('https://example.com/?a&b');
  const linesIn = (cell) => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    return range.getClientRects().length;
  };
  expect(await log(page).getByRole('cell', { name: '1234' }).evaluate(linesIn)).toBe(1);
  expect(await log(page).evaluate((view) => view.scrollWidth)).toBe(390);

  await shows(log(page).locator('.hljs-keyword'), 'const');
  expect(await log(page).locator('pre').allInnerTexts()).toEqual([code, 'plain']);
  await click(log(page).locator('.code').first(), 'Copy');
  await shows(log(page), 'Copied');
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe(code);
  expect(await accessibilityFaults(page)).toEqual([]);
});

test('a reply that is JSON is not drawn as Markdown', async () => {
  const { api, model } = await startWorld();
  const { sessionKey } = await api.start('Write');
  const fields = ['"id": 1234567890123456789', String.raw`"path": "C:\\src\\__init__.py"`];
  (await model.next()).reply(`{${fields.join(', ')}}`);
  const page = await openDashboard(api, sessionKey);
  for (const place of [log(page), details(page)]) for (const field of fields) await shows(place, field);
});

test("a command's failure, its exact JSON, its long output and an image that was read", async () => {
  const { api, model } = await startWorld({ files: { 'a.png': await png(300, 200) } });
  const { sessionKey } = await api.start('Work');
  const exact = '{"id":1234567890123456789,"price":1.10,"2":"b","1":"a"}';
  const commands = ['exit 3', 'seq 2000'].map((command) => tool('exec', { command }));
  (await model.next()).reply(tool('read', { path: 'a.png' }), tool('unheard_of', exact));
  (await model.next()).reply(...commands);
  await model.next();
  const page = await openDashboard(api, sessionKey, { colorScheme: 'dark', viewport: { width: 1440, height: 700 } });

  await shows(callRow(page, 'exit 3').locator('.failed'), 'Exit code 3');
  await callRow(page, 'seq 2000').getByRole('img', { name: 'done' }).waitFor();
  await expect
    .poll(() =>
      log(page)
        .locator('img')
        .evaluate(({ naturalWidth }) => naturalWidth),
    )
    .toBe(300);

  const before = await topOf(callRow(page, 'seq 2000'));
  await callRow(page, 'seq 2000').click();
  await shows(log(page), '2,001 lines');
  await drawn(page);
  expect(await topOf(callRow(page, 'seq 2000'))).toBe(before);
  expect(await log(page).evaluate((view) => view.scrollHeight)).toBeLessThan(2000);

  await callRow(page, 'unheard_of').click();
  await shows(log(page), '"id": 1234567890123456789,\n  "price": 1.10,\n  "2": "b",\n  "1": "a"');
  expect(await accessibilityFaults(page)).toEqual([]);
});

test("a spawn's row follows its child and leads to it, and a cut result can be read whole", async () => {
  const { api, model } = await startWorld();
  const { sessionKey } = await api.start('Survey');
  const refused = spawn('West', { agentId: 'nobody' });
  (await model.next('Survey')).reply(spawn('North'), spawn('South'), refused);
  (await model.next('Survey')).reply(yieldTurn());
  const page = await openDashboard(api, sessionKey);
  await callRow(page, 'North').locator('.running').waitFor();
  await callRow(page, 'West').locator('.failed').waitFor();

  (await model.next('North')).fail(400, 'Too cold');
  await callRow(page, 'North').locator('.failed').waitFor();
  (await model.next('South')).reply(`${'Sand. '.repeat(2500)}An oasis.`);
  await callRow(page, 'South').locator('.done').waitFor();
  await callRow(page, '1 cut short').click();
  await shows(log(page), 'Cut short: the agent was handed only this much.');
  expect(await log(page).innerText()).not.toContain('An oasis.');
  await click(page, 'Show the whole result');
  await shows(log(page), 'An oasis.');

  await callRow(page, 'North').getByRole('link').click();
  await shows(page.getByRole('heading', { level: 1 }), 'North');
  await shows(log(page), 'Too cold');
});

test('the reader keeps their place after earlier messages, new ones and Back', async () => {
  const { api, model } = await startWorld();
  model.on(
    'Count',
    (call) => call.step < 60 && call.reply(`Step ${call.step}.`, tool('ls', { path: `${call.step}/..` })),
  );
  const { sessionKey } = await api.start('Count');
  await expect.poll(async () => (await api.history(sessionKey)).length).toBeGreaterThan(120);
  const page = await openDashboard(api, sessionKey);
  const step = (number) => log(page).getByText(`Step ${number}.`, { exact: true });
  const scrollTo = (top) =>
    log(page)
      .evaluate((view, top) => view.scrollTo({ top }), top)
      .then(() => drawn(page));
  await step(59).waitFor();
  await drawn(page);
  expect(await topOf(step(59))).toBeLessThan(900);

  await scrollTo(0);
  const first = await topOf(step(12));
  await click(page, 'Show earlier messages');
  await step(0).waitFor();
  await expect.poll(() => topOf(step(12))).toBe(first);

  await scrollTo(200);
  await callRow(page, '3/..').first().click();
  await drawn(page);
  const second = await topOf(step(5));
  await api.send(sessionKey, 'Something new');
  await shows(log(page), 'Something new');
  await page.getByRole('link', { name: 'Runs', exact: true }).click();
  await page.getByRole('table').waitFor();
  await page.goBack();
  await expect.poll(() => topOf(step(5))).toBe(second);
});
