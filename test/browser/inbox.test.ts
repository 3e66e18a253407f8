// Deciding tool calls and answering questions: in the inbox, and wherever their run is shown.
import { expect, test } from 'vitest';
import { allow, decide, pending } from '../support/approvals.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';
import { accessibilityFaults, click, details, log, openAt, openDashboard, row, shows } from './page.ts';

const parameters = { type: 'object' };
const config = {
  queueTools: { refund: { description: 'Refunds an order.', parameters, queue: 'refunds' } },
  tools: { ask: ['refund', 'exec'] },
};

const refund = (order) => tool('refund', { order });
const request = (scope) => scope.getByRole('article', { name: 'Request' });
const listed = (page) => page.getByRole('navigation', { name: 'Requests' }).getByRole('listitem');
const dock = (page) => page.getByRole('region', { name: 'Waiting for a person' });
const titleIs = (page, title) => expect.poll(() => page.title()).toBe(title);
const stored = (api, { id }) => api.ok('GET', `/v1/approvals/${id}`);

test('the inbox shows calls exactly, and a click never decides another request than the one that was read', async () => {
  const { api, model, as } = await startWorld({ config });
  const page = await openAt(api, '/inbox');
  await page.getByText('Nothing waits for you').waitFor();
  const command = 'echo <b>hi</b> \u202efr- mr\u200b\u00a0\\u{200b}\r\nls';
  const { runId } = await api.start('Tidy up');
  (await model.next('Tidy')).reply(spawn('Settle accounts', { label: 'accounts' }), yieldTurn());
  (await model.next('Settle')).reply(tool('exec', { command }), refund(1), refund('2'), refund(3), refund(4));
  const [first, second, third, ...rest] = await pending(api, 5);

  await titleIs(page, '(5) Inbox · Brood');
  await shows(page.getByRole('link', { name: /^Inbox/ }), '5');
  expect(await request(page).locator('pre').first().textContent()).toBe(
    'echo <b>hi</b> \\u{202e}fr- mr\\u{200b}\\u{a0}\\u{200b}\\r\nls',
  );
  expect(await request(page).locator('pre mark').allTextContents()).toEqual(['\\u{202e}', '\\u{200b}\\u{a0}', '\\r']);
  expect(await request(page).getByRole('link').allTextContents()).toEqual(['Tidy up', 'accounts']);
  expect(await request(page).getByRole('link').first().getAttribute('href')).toContain(`run=${runId}`);
  expect(await request(page).innerText()).toMatch(/(1d|23h 59m) left/);
  await request(page).getByRole('button', { name: 'Deny' }).hover();
  expect(await accessibilityFaults(page)).toEqual([]);

  // Somebody else decides while this page's decision is on its way.
  const ann = await as('ann', { scopes: ['operator.admin'] });
  await page.route(`**/v1/approvals/${first.id}`, async (route) => {
    if (route.request().method() === 'POST') await decide(ann, first, { decision: 'deny', message: 'Not that' });
    await route.continue();
  });
  await click(page, 'Allow once');
  await shows(request(page), 'Your decision came too late');
  expect(await request(page).innerText()).toMatch(/Denied by ann.*Not that/s);

  // A click that comes as the next request appears is not taken.
  await page.evaluate(async () => {
    const button = (name) => [...document.querySelectorAll('button')].find((one) => one.textContent === name);
    button('Next request').click();
    while (!button('Allow once')) await new Promise((resolve) => setTimeout(resolve));
    button('Allow once').click();
  });
  await page.getByLabel('Reason, if you deny').fill('Too old');
  await click(page, 'Deny');
  await shows(request(page), 'Denied by admin');
  expect(await stored(api, second)).toMatchObject({ status: 'denied', message: 'Too old' });
  await page.locator('button:focus', { hasText: 'Next request' }).press('Enter');
  await expect.poll(() => request(page).locator('dt').innerText()).toMatch(/order\s+text/);

  // Under the pointer the rows keep their places, and the open request stays open.
  await expect.poll(() => listed(page).count()).toBe(3);
  await listed(page).nth(1).hover();
  await allow(api, third);
  await shows(listed(page).first(), 'No longer waiting');
  await shows(request(page), 'Allowed once by admin');
  await page.mouse.down();
  await page.mouse.up();
  await expect.poll(() => page.url()).toContain(rest[0].id);
  await click(page, 'Allow for this tree');
  await titleIs(page, 'Inbox · Brood');
  expect(await stored(api, rest[1])).toMatchObject({ status: 'allowed', scope: 'tree' });
});

test('a request is answered in the conversation or from the tree, and then shows who decided', async () => {
  const { api, model } = await startWorld({ config });
  const { sessionKey, runId } = await api.start('Plan', { attended: true });
  const page = await openDashboard(api, sessionKey);
  (await model.next('Plan')).reply(tool('ask_user', { question: 'Which database?', choices: ['SQLite', 'Redis'] }));
  await shows(dock(page), 'Which database?');
  expect(await accessibilityFaults(page)).toEqual([]);
  await click(dock(page), 'SQLite');
  const answered = await model.next('Plan');
  expect(answered.toolResults).toEqual([{ status: 'answered', answer: 'SQLite' }]);
  await dock(page).waitFor({ state: 'detached' });

  answered.reply(spawn('Settle accounts', { label: 'accounts' }), yieldTurn());
  (await model.next('Settle')).reply(refund(1), tool('ask_user', { question: 'Anything else?' }));
  await pending(api, 2);
  await page.reload();
  await shows(log(page), 'Answered by admin');
  await shows(dock(page), '1 more waiting');
  await click(row(page, /accounts/), 'Review');
  await click(page.getByRole('dialog'), 'Deny');
  await click(page.getByRole('dialog'), 'Next request');
  await page.getByRole('dialog').getByLabel('Your answer').fill('No, thanks');
  await click(page.getByRole('dialog'), 'Answer');
  await click(page.getByRole('dialog'), 'Done');
  expect((await model.next('Settle')).toolResults).toMatchObject([
    { code: 'approval_denied' },
    { answer: 'No, thanks' },
  ]);
  await expect.poll(() => details(page).innerText()).toMatch(/refund.*Denied by admin.*Answered by admin/s);
  await shows(dock(page), 'Denied by admin');
  expect(await request(dock(page)).getByRole('link').allTextContents()).toEqual(['Plan', 'accounts']);
  await click(dock(page), 'Dismiss');

  expect((await api.run(runId)).approvalCount).toBe(1);
});

test('thousands are counted and paged, and a token that only reads is offered no decision', async () => {
  const { api, model, as } = await startWorld({ config });
  model.on('Batch', (call) => call.reply(...Array.from({ length: 1000 }, (_, order) => refund(order))));
  await Promise.all([api.spawn('Batch'), api.spawn('Batch')]);
  const page = await openAt(await as('reader', { scopes: ['operator.read'] }), '/inbox');

  await titleIs(page, '(2,000) Inbox · Brood');
  await shows(request(page), 'This token cannot decide');
  expect(await request(page).getByRole('button').count()).toBe(0);
  expect(await listed(page).count()).toBe(50);
  await page.getByRole('link', { name: 'Newer requests' }).click();
  await shows(listed(page).first(), '{"order":50}');
  expect(await (await as('guest')).ok('GET', '/v1/approvals?limit=0')).toEqual({ approvals: [], total: 0 });
});

test("the inspector's Cancel stops the work under way, and not a follow-up that waits", async () => {
  const { api, model } = await startWorld();
  const { sessionKey, runId } = await api.start('Work');
  await model.next();
  await api.send(sessionKey, 'Later', { queueMode: 'followup' });
  const page = await openDashboard(api, sessionKey);

  await click(details(page), 'Cancel…');
  await click(page, 'Cancel run');

  await api.reaches(runId, { status: 'cancelled' });
});

test("a guest is offered only the denial of a call that the operator's rule names", async () => {
  const { model, as } = await startWorld({ config });
  const ann = await as('ann');
  await ann.spawn('Hers');
  (await model.next('Hers')).reply(tool('exec', { command: 'ls' }));
  const page = await openAt(ann, '/inbox');
  await shows(request(page), 'Only an operator can allow this.');
  expect(await request(page).getByRole('button').allTextContents()).toEqual(['Deny']);
});
