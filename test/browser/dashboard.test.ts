import { expect, test } from 'vitest';
import { pdf, png } from '../../packages/media/src/testing/samples.ts';
import { testAgent } from '../../services/run-executor/src/acp/testing/index.ts';
import { lead } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { UNSANDBOXED } from '../support/steering.ts';
import { streamTo } from '../support/streaming.ts';
import { prepareWorld, startWorld } from '../support/world.ts';
import { accessibilityFaults, click, details, log, openDashboard, openPage, row, say, shows } from './page.ts';

/** A root session that waits for two children, whose model calls are in flight. */
async function fanOut({ api, model }) {
  const root = await api.start('Survey', { label: 'The survey', group: 'Research' });
  (await model.next('Survey')).reply('Splitting it up.', spawn('North'), spawn('South'), yieldTurn());
  return { ...root, north: await model.next('North'), south: await model.next('South') };
}

test('a person signs in, starts a session, and watches it fan out and answer', async () => {
  const { api, model } = await startWorld();
  const page = await openPage(api.url);
  await page.getByLabel('Token').fill('wrong');
  await click(page, 'Sign in');
  await shows(page.getByRole('alert'), 'did not accept');
  await page.getByLabel('Token').fill(api.token);
  await click(page, 'Sign in');

  await say(page, 'Survey');
  await shows(page.locator('header'), 'Live');
  (await model.next('Survey')).reply(spawn('North'), spawn('South'), yieldTurn());
  await shows(row(page, 'Survey'), 'waiting for 2 results');
  (await model.next('North')).reply('Ice');
  await shows(row(page, 'Survey'), 'waiting for 1 of 2');
  await expect.poll(() => details(page).getByRole('button').allInnerTexts()).toEqual(['Cancel…', 'South']);

  (await model.next('South')).reply('Sand');
  const last = await model.next('Survey');
  last.stream('There is **ice');
  await shows(log(page), 'There is **ice');
  last.reply('** and sand.');
  await row(page, /done Survey/).waitFor();
  expect(await log(page).locator('strong').allInnerTexts()).toEqual(['ice']);
  await row(page, /done North.*delivery: delivered/).waitFor();
  await shows(page.getByRole('region', { name: 'Tasks' }), '440 of 100M');

  expect(await log(page).innerText()).not.toContain('Sand');
  await log(page).getByText('Received 2 results').click();
  await shows(log(page), 'Sand');
  // The timeline comes from the store, not from what this page happened to see.
  await page.reload();
  await row(page, 'Survey').locator('[title^="waiting for"]').waitFor({ state: 'attached' });
});

test('a child is steered, and resumed once it has paused, by keyboard', async () => {
  const world = await startWorld();
  const { sessionKey, north } = await fanOut(world);
  const page = await openDashboard(world.api, sessionKey);
  await row(page, 'North').waitFor();

  await page.keyboard.press('t');
  await page.keyboard.press('ArrowDown');
  await row(page, 'North').and(page.locator('[aria-selected=true]')).waitFor();
  await page.keyboard.press('Enter');
  await page.getByRole('button', { name: 'Steer' }).waitFor();
  await say(page, 'Only the coast');
  await shows(log(page), 'Not read yet');
  north.reply(tool('ls'));
  const steered = await world.model.next('North');
  expect(steered.said.at(-1)).toContain('Only the coast');

  steered.reply(yieldTurn({ waitFor: 'message' }));
  await page.getByRole('button', { name: 'Resume' }).waitFor();
  expect(await log(page).innerText()).not.toContain('Not read yet');
  await say(page, 'Go on');
  expect((await world.model.next('North')).said.at(-1)).toContain('Go on');
});

test("a harness's progress is told apart from a child's pause", async () => {
  const acp = (folder) => ({
    allowedAgents: ['coder'],
    agents: { coder: testAgent(folder) },
    streamIntervalSeconds: 0.05,
  });
  const { api, model } = await startWorld({ config: ({ folder }) => ({ ...UNSANDBOXED, acp: acp(folder) }) });
  const harness = spawn('say Halfway\nwait', { runtime: 'acp', streamTo: 'parent', label: 'Coder' });
  const { sessionKey } = await lead({ api, model }, harness, spawn('North'), yieldTurn());
  model.on('Lead', (call) => call.reply(yieldTurn()));
  model.on('North', (call) => call.reply(yieldTurn({ waitFor: 'message', acknowledgment: 'Which coast?' })));
  const page = await openDashboard(api, sessionKey);

  await log(page).getByText("A sub-agent's progress").click();
  await log(page).getByText('A sub-agent paused').click();

  await shows(log(page), 'Coder running\n\nHalfway');
  await shows(log(page), 'paused\n\nWhich coast?');
});

test('a failed child is retried, and each attempt leads to the other', async () => {
  const world = await startWorld();
  const { sessionKey, north } = await fanOut(world);
  north.fail(400);
  const page = await openDashboard(world.api, sessionKey);
  await row(page, /failed North/).click();

  await click(details(page), 'Retry');

  await row(page, /running North/)
    .and(page.locator('[aria-selected=true]'))
    .waitFor();
  await details(page)
    .getByRole('link', { name: /^[\da-f-]{36}$/ })
    .click();
  await shows(details(page), 'Retried as');
  expect(await details(page).getByRole('button').allInnerTexts()).toEqual([]);
});

test('cancelling a run stops its children, and a session can be reassigned', async () => {
  const world = await startWorld();
  const { sessionKey, north, south } = await fanOut(world);
  const page = await openDashboard(world.api, sessionKey);

  await click(details(page), 'Cancel…');
  await shows(page.getByRole('dialog'), '2 unfinished runs');
  await click(page, 'Cancel run');
  await Promise.all([north.aborted, south.aborted]);
  await expect.poll(() => row(page, /^cancelled/).count()).toBe(3);

  await click(page, 'Reassign');
  await shows(page.getByRole('dialog'), 'gives the owner no access');
  await page.getByLabel('Owner').fill('ada');
  await click(page, 'Save');
  await shows(page.getByRole('navigation', { name: 'Sessions' }).getByRole('link'), 'ada');
});

test('a stopped reply stays on the page with its mark, also after a reload', async () => {
  const { api, brood, model } = await startWorld();
  const { runId, sessionKey } = await api.start('Tell a story');
  const page = await openDashboard(api, sessionKey);
  await streamTo(brood, runId, await model.next(), 'Once upon a');
  const shown = 'Once upon a\n\nCut short\n\nThis request was cancelled before it was finished: "Cancelled by admin."';

  await api.cancel(runId);

  await shows(log(page), shown);
  await page.reload();
  await shows(log(page), shown);
});

test("a run that waits for its provider shows the provider's reason", async () => {
  const { api, model } = await startWorld();
  model.on(/./, (call) => call.fail(401, 'The key has expired'));
  const page = await openDashboard(api, (await api.start('Work')).sessionKey);

  await shows(page.locator('body'), 'the provider rejects the key: The key has expired');
});

test('after the gateway restarts the page catches up, and shows nothing twice', async () => {
  const world = await prepareWorld();
  const { api } = await world.inProcess();
  const gateway = await world.launch('gateway');
  const { sessionKey, runId, north, south } = await fanOut({ ...world, api });
  const page = await openDashboard(gateway.api, sessionKey);
  await shows(log(page), 'Splitting it up.');

  await gateway.kill();
  await shows(page.getByRole('main'), 'Reconnecting');
  await shows(page.getByRole('main'), 'cannot be reached');
  for (const child of [north, south]) child.reply('Seen');
  (await world.model.next('Survey')).reply('All surveyed.');
  await api.ended(runId);
  const resumed = page.waitForResponse((response) => response.url().includes('/events'));
  await world.launch('gateway', { port: gateway.port });

  expect((await resumed).request().headers()['last-event-id']).toMatch(/^\d+-\d+$/);
  await expect.poll(() => row(page, /^done/).count()).toBe(3);
  expect(await log(page).locator('.markdown').allInnerTexts()).toEqual(['Splitting it up.', 'All surveyed.']);
  expect(await page.getByRole('main').innerText()).not.toMatch(/Reconnecting|cannot be reached/);
});

test('markup in a message, a label or a reply stays text, and the token leaves the address', async () => {
  const { api, model } = await startWorld();
  const markup = '<img src=x onerror="document.title=1"><script>document.title=1</script>';
  await api.start(markup, { label: markup });
  const links = `[run](javascript:alert(1)) ![pixel](${model.url}/pixel.png) [docs](${api.url}/docs)`;
  (await model.next()).reply(`${markup}\n\nInline <b>bold</b> ${links}`);
  const page = await openDashboard(api);
  expect(page.url()).toBe(`${api.url}/#/`);

  await page.getByRole('link', { name: markup }).click();
  const reply = log(page).locator('.markdown');
  await shows(reply, `${markup}\n\nInline <b>bold</b> run [image: pixel] docs`);
  expect(await page.getByRole('main').locator('img, script').count()).toBe(0);
  expect(await reply.getByRole('link').allInnerTexts()).toEqual(['[image: pixel]', 'docs']);
  await expect.poll(() => page.title()).toBe(`${markup} · Brood`);
});

test.for([
  ['light', { width: 1440, height: 900 }],
  ['dark', { width: 1440, height: 900 }],
  ['light', { width: 390, height: 800 }],
])('every page passes an accessibility check: %s, %o', async ([colorScheme, viewport]) => {
  const world = await startWorld();
  const { sessionKey, north } = await fanOut(world);
  north.fail(400);
  const page = await openPage(world.api.url, { colorScheme, viewport });
  const check = async (ready) => {
    await ready.waitFor();
    expect(await accessibilityFaults(page)).toEqual([]);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(viewport.width);
  };
  const visit = (hash) => page.goto(`${world.api.url}/#${hash}`);

  await check(page.getByLabel('Token'));
  await visit(`token=${world.api.token}`);
  await check(page.getByRole('button', { name: 'Start' }));
  await visit('/runs');
  await check(page.getByRole('table'));
  await visit('/usage');
  await check(page.getByRole('table', { name: 'Usage' }));
  await visit('/fleet');
  await check(page.getByRole('figure').first());
  await visit(`/sessions/${encodeURIComponent(sessionKey)}`);
  await check(log(page).getByText('Splitting it up.'));
  if (viewport.width < 900) await click(page, 'Tasks');
  await row(page, /failed North/).click();
  await check(details(page).getByText('scripted failure'));
});

test('attachments and what a tool read are shown', async () => {
  const { api, model } = await startWorld({ files: { 'a.pdf': pdf('One', 'Two') } });
  const attachments = [{ name: 'design.png', content: (await png(300, 200)).toString('base64') }];
  const { sessionKey } = await api.start('Look', { attachments });
  (await model.next()).reply(tool('read', { path: 'a.pdf' }));
  await model.next();
  const page = await openDashboard(api, sessionKey);
  await shows(log(page), 'design.png 300 × 200');
  const image = log(page).locator('img');
  await expect.poll(() => image.evaluate(({ naturalWidth }) => naturalWidth)).toBe(300);
  await log(page).getByText('1 file').click();
  await shows(log(page), 'a.pdf 2 pages');
  expect(await accessibilityFaults(page)).toEqual([]);
});
