import { expect, test } from 'vitest';
import { allRuns, lead, runOf } from '../support/delegation.ts';
import { allMoved } from '../support/history.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { subagents } from '../support/spawning.ts';
import { startWorld } from '../support/world.ts';
import { click, details, openAt, openDashboard, row, rowsOf, shows, statsOf } from './page.ts';

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));

test('runs are searched and counted, and then retried and cancelled in bulk', async () => {
  const world = await startWorld();
  const { api, model } = world;
  model.on('Invoice', (call) => call.fail(400, 'No such ledger'));
  model.on('Letter', (call) => call.reply('Sent'));
  const tasks = [...times(60, (n) => `Invoice ${n}`), ...times(5, (n) => `Letter ${n}`)];
  await Promise.all(tasks.map(async (task) => api.ended((await api.spawn(task)).runId)));
  await allMoved(world);
  const page = await openAt(api, '/runs');
  const main = page.getByRole('main');
  await shows(main, '65 runs');

  await page.getByLabel('Search tasks and results').fill('invoice');
  await shows(main, '60 runs');
  await shows(page.getByRole('row').last(), 'No such ledger');

  model.on('Invoice', () => {});
  await page.getByLabel('Select this page').check();
  await click(page, 'Select all 60 runs');
  await click(page, 'Retry…');
  await click(page, 'Retry 60 runs');
  await shows(page.getByRole('dialog'), '60 of 60 retried.');
  await click(page.getByRole('dialog'), 'Done');

  const unfinished = async () => (await allRuns(api)).filter(({ endedAt }) => !endedAt);
  await page.getByLabel('Search tasks and results').fill('invoice 7');
  await shows(main, '2 runs');
  await page.getByLabel('Select this page').check();
  await click(page, 'Cancel…');
  await shows(page.getByRole('dialog'), 'does not apply to 1 selected run');
  await click(page, 'Cancel 1 run');
  await shows(page.getByRole('dialog'), '1 of 1 cancelled.');
  const left = (await unfinished()).map(({ task }) => task);
  expect([left.length, left.includes('Invoice 7')]).toEqual([59, false]);
});

test('usage is summed by what is chosen, and leads to its runs', async () => {
  const models = [{ id: 'scripted', contextWindow: 200_000, maxTokens: 4096, cost: { input: 1000, output: 10_000 } }];
  const { api, model, as } = await startWorld({ config: { models: { providers: { local: { models } } } } });
  model.on(/./, (call) => call.reply('Done'));
  for (const one of [api, api, await as('ada')]) await one.ended((await one.start('Work')).runId);
  const page = await openAt(api, '/usage');

  await expect.poll(() => statsOf(page)).toMatchObject({ Cost: '$0.60', Tokens: '330', Runs: '3' });
  await click(page, 'Model');
  await expect
    .poll(() => rowsOf(page, 'Usage'))
    .toEqual([
      ['admin', 'local/scripted', '2', '200', '0', '20', '220', '$0.40'],
      ['ada', 'local/scripted', '1', '100', '0', '10', '110', '$0.20'],
    ]);
  await page
    .getByRole('row', { name: /^admin/ })
    .getByRole('link')
    .click();
  await shows(page.getByRole('main'), '2 runs');
});

test('a session behind a hundred others is found, rises when it is used, and is renamed and deleted', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const create = (label) => api.ok('POST', '/v1/sessions', { label });
  const { sessionKey } = await create('Café budget');
  await Promise.all(times(105, (n) => create(`Other ${n}`)));
  await allMoved(world);
  const page = await openDashboard(api);
  const links = page.getByRole('navigation', { name: 'Sessions' }).getByRole('link');
  await expect.poll(() => links.count()).toBe(100);

  await page.getByLabel('Filter sessions').fill('cafe');
  await expect.poll(() => links.count()).toBe(1);
  await links.click();
  await page.getByLabel('Filter sessions').fill('');
  model.on(/./, (call) => call.reply('Done'));
  await api.ended((await api.send(sessionKey, 'Again')).runId);
  await allMoved(world);

  await click(page, 'Rename');
  await page.keyboard.type('Kitchen');
  await click(page, 'Save');
  await expect.poll(() => links.count()).toBe(100);
  await expect.poll(() => links.first().locator('.name').innerText()).toBe('Kitchen');

  // A second Enter deletes nothing.
  await page.getByRole('button', { name: 'Delete' }).press('Enter');
  await page.keyboard.press('Enter');
  await click(page, 'Delete');
  await click(page, 'Delete session');
  await page.getByRole('heading', { name: 'New session' }).waitFor();
  await shows(links.first(), 'Other');
  expect((await api.request('GET', `/v1/sessions/${encodeURIComponent(sessionKey)}`)).status).toBe(404);
});

test('the one failed or paused child of a big tree is found, and a new fan-out is followed', async () => {
  const world = await startWorld({ config: subagents({ maxChildrenPerAgent: 100 }) });
  const { api, model } = world;
  model.on('Dig', (call) => call.reply('Dug'));
  model.on('Dig 61', (call) => call.fail(400));
  model.on('Dig 72', (call) => call.reply(yieldTurn({ waitFor: 'message' })));
  const root = await lead(world, ...times(80, (n) => spawn(`Dig ${n}`)), yieldTurn());
  model.on('Lead', (call) => call.reply(yieldTurn()));
  await runOf(api, 'Dig 79', { status: 'done' });
  const page = await openDashboard(api, root.sessionKey);
  const names = () => page.getByRole('treeitem').locator('.name').allInnerTexts();

  await click(page, '1 failed');
  await expect.poll(names).toEqual(['Lead', 'Dig 61']);
  await click(page, '1 paused');
  await expect.poll(names).toEqual(['Lead', 'Dig 72']);
  await click(page, '1 paused');
  await page.getByLabel('Find a task').fill('lead');
  await expect.poll(names).toEqual(['Lead']);
  await row(page, 'Lead').click();

  await api.cancel(root.runId);
  model.on('Lead', (call) => call.reply(spawn('Sift'), yieldTurn()));
  await api.send(root.sessionKey, 'Once more');
  await expect.poll(names).toEqual(['Once more', 'Sift']);
  await shows(details(page), 'Once more');
});
