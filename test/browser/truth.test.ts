import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { initRepository, sh } from '../../services/worktree-provisioner/src/git/testing/fixtures.ts';
import { lead, runOf } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { BROOD_BIN, startWorld } from '../support/world.ts';
import { click, details, openAt, openDashboard, row, sessionHash, shows, statsOf } from './page.ts';

test('a link opens the run that it names, however old, and an unknown run opens none', async () => {
  const world = await startWorld();
  const { api, model } = world;
  model.on('North', (call) => call.reply('Ice'));
  const { sessionKey, runId } = await lead(world, spawn('North'), yieldTurn());
  model.on('Lead', (call) => call.said.at(-1).includes('The last') || call.reply('Done'));
  await api.ended(runId);
  const child = await runOf(api, 'North');
  for (let n = 0; n < 100; n++) await api.send(sessionKey, `More ${n}`, { queueMode: 'followup' });
  await api.reaches((await api.send(sessionKey, 'The last', { queueMode: 'followup' })).runId, { status: 'running' });

  const page = await openAt(api, sessionHash(sessionKey, child.runId));
  await shows(details(page), child.runId);
  await row(page, /done Lead/).click();
  await shows(details(page), runId);
  expect(await details(page).getByRole('button').allInnerTexts()).not.toContain('Cancel…');

  await page.goto(`${api.url}/#${sessionHash(sessionKey, randomUUID())}`);
  await shows(page.getByRole('region', { name: 'Tasks' }), 'No such run');
  expect(await details(page).count()).toBe(0);

  const other = await api.start('Elsewhere');
  await page.goto(`${api.url}/#${sessionHash(sessionKey, other.runId)}`);
  await shows(details(page), other.runId);
  expect(page.url()).toContain(encodeURIComponent(other.sessionKey));
});

test("a running child's diff is current, and once it has ended the merge is offered", async () => {
  const world = await startWorld({ files: { 'a.txt': 'first\n' } });
  const { api, model, workspace } = world;
  sh(workspace, `${initRepository()}; git add .; git commit -qm first`);
  const root = await lead(world, spawn('Ann', { worktree: true, worktreeName: 'fix' }), yieldTurn());
  (await model.next('Ann')).reply(tool('write', { path: 'b.txt', content: 'one\n' }));
  const second = await model.next('Ann');
  const { runId } = await runOf(api, 'Ann');
  const page = await openAt(api, sessionHash(root.sessionKey, runId));
  const dialog = page.getByRole('dialog');

  await click(page, 'Diff');
  await shows(dialog, '+one');
  await shows(dialog, (await api.run(runId)).worktree.path);
  expect(await dialog.innerText()).not.toContain('To merge');

  second.reply(tool('write', { path: 'c.txt', content: 'two\n' }));
  const last = await model.next('Ann');
  await click(dialog, 'Refresh');
  await shows(dialog, '+two');

  last.reply('Fixed');
  await shows(dialog, `brood worktree merge ${runId}`);
  await shows(dialog, 'On the branch brood/fix');
  await click(dialog, 'Close');
  await row(page, 'Lead').click();
  await click(page, 'Diff');
  await shows(dialog, `brood worktree merge ${root.runId}`);
});

test('what a cancelled call is charged is shown apart from what was used', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const { runId, sessionKey } = await lead(world, tool('ls'));
  await model.next('Lead');
  const page = await openDashboard(api, sessionKey);
  await row(page, /running Lead/).waitFor();

  await api.cancel(runId);

  await shows(page.getByRole('region', { name: 'Tasks' }), 'The budget is also charged');
  expect(await statsOf(page)).toMatchObject({ Tokens: '110 of 100M' });
  const env = { ...process.env, BROOD_URL: api.url, BROOD_TOKEN: api.token };
  const { stdout } = await promisify(execFile)(process.execPath, [BROOD_BIN, 'show', runId], { env });
  expect(stdout).toMatch(/^Usage +110 tokens\nUnknown +up to [\d.]+k tokens more/m);
});

test('a read-only token is offered nothing that would be refused', async () => {
  const world = await startWorld();
  const { api, model, as } = world;
  const { sessionKey } = await lead(world, spawn('North'), yieldTurn());
  await model.next('North');
  await api.ok('POST', '/v1/schedules', { cron: '@yearly', spawn: { task: 'Tidy up' } });
  const page = await openAt(await as('viewer', { scopes: ['operator.read'] }), '/');
  const main = page.getByRole('main');
  const offered = () =>
    main.getByRole('button', { name: /^(Start|Cancel|Retry|Rename|Reassign|Delete|Pause)\b/ }).count();

  await shows(page.getByRole('table'), 'North');
  expect([await offered(), await page.getByRole('checkbox').count()]).toEqual([0, 0]);
  const pages = page.getByRole('navigation', { name: 'Pages', exact: true }).getByRole('link');
  expect(await pages.allInnerTexts()).toEqual(['Inbox', 'Runs', 'Usage', 'Schedules']);
  await pages.last().click();
  await shows(main, 'Tidy up');
  expect(await offered()).toBe(0);
  await page.goto(`${api.url}/#${sessionHash(sessionKey)}`);
  await shows(details(page), 'Lead');
  expect(await offered()).toBe(0);
});

test.for([
  ['a phone', { viewport: { width: 390, height: 800 }, hasTouch: true, isMobile: true }],
  ['1,024 px', { viewport: { width: 1024, height: 768 } }],
])("on %s a run's link opens its pane, and nothing is cut off or too small", async ([, options]) => {
  const world = await startWorld();
  const { api, model } = world;
  model.on('North', (call) => call.reply('Ice'));
  await lead(world, spawn('North'), yieldTurn());
  await runOf(api, 'North', { deliveryStatus: 'delivered' });
  const page = await openAt(api, '/runs', options);
  const tooSmall = () =>
    page
      .locator('header, .inspector, .toolbar')
      .getByRole('button')
      .evaluateAll((all) => all.filter((one) => one.offsetHeight < 32).map((one) => one.outerHTML));

  await shows(page.getByRole('row', { name: 'North' }), 'Delivered');
  expect(await tooSmall()).toEqual([]);
  await page.getByRole('link', { name: 'North' }).click();
  await shows(details(page), 'Ice');
  expect([await details(page).isVisible(), await tooSmall()]).toEqual([true, []]);

  await page.goto(`${api.url}/#/fleet`);
  const title = page.getByRole('heading', { name: 'Fleet', level: 1 });
  expect(await title.evaluate((one) => one.scrollWidth <= one.clientWidth)).toBe(true);
  if (!options.isMobile) return;
  await click(page, 'Open the sidebar');
  await page.getByRole('link', { name: 'Usage' }).waitFor();
  await page.touchscreen.tap(380, 400);
  await page.getByRole('link', { name: 'Usage' }).waitFor({ state: 'hidden' });
});
