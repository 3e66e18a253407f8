// Sending, steering and stopping. What the page shows must be what Brood has stored, so most tests reload it.
import { expect, test } from 'vitest';
import { png } from '../../packages/media/src/testing/samples.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { heard } from '../support/steering.ts';
import { startWorld } from '../support/world.ts';
import { accessibilityFaults, click, log, messageBox, openDashboard, say, shows } from './page.ts';

const mode = (page) => page.getByLabel('When it is read');
const unread = (page) => log(page).locator('.unread');
const unreadAre = (page, ...texts) =>
  expect.poll(() => unread(page).locator('b, .plain').allInnerTexts()).toEqual(texts);

/** A session whose first model call is in flight, and a page that shows it. */
async function atWork() {
  const world = await startWorld();
  const started = await world.api.start('Work');
  const page = await openDashboard(world.api, started.sessionKey);
  await mode(page).waitFor();
  return { ...world, ...started, page, call: await world.model.next() };
}

async function queue(page, text) {
  await mode(page).selectOption('followup');
  await say(page, text);
  await unread(page).filter({ hasText: text }).waitFor();
}

test('pending messages and a partial reply outlast a reload, and Stop and Withdraw each take only their own', async () => {
  const { api, model, runId, page, call } = await atWork();
  call.stream('Once upon');
  await shows(log(page), 'Once upon');
  await queue(page, 'Wrong');
  await queue(page, 'Next');
  expect(await mode(page).inputValue()).toBe('steer');
  await say(page, 'Be brief');
  await unreadAre(page, 'Steer', 'Be brief', 'Follow-up', 'Wrong', 'Follow-up', 'Next');

  await page.reload();
  await unreadAre(page, 'Steer', 'Be brief', 'Follow-up', 'Wrong', 'Follow-up', 'Next');
  call.stream(' a time');
  await shows(log(page), 'Once upon a time');
  expect(await accessibilityFaults(page)).toEqual([]);
  for (const text of ['Wrong', 'Be brief']) await click(unread(page).filter({ hasText: text }), 'Withdraw');
  await unreadAre(page, 'Follow-up', 'Next');
  expect((await api.run(runId)).status).toBe('running');

  await click(page, 'Stop');
  await page.getByLabel('Also cancel 1 waiting follow-up').uncheck();
  await click(page, 'Stop the agent');
  await call.aborted;
  const next = await model.next();
  expect(heard(next)).toMatch(/Next$/);
  expect(heard(next)).not.toMatch(/Wrong|Be brief/);
  next.reply('Done');
  await shows(log(page), 'Done');
  expect(await log(page).innerText()).toMatch(
    /Once upon a time\s+Cut short\s+This request was cancelled.*Next\s+Done/s,
  );
});

test('Stop asks before it stops sub-agents too', async () => {
  const { model, page, call } = await atWork();
  call.reply(spawn('North'), yieldTurn());
  const north = await model.next('North');
  await shows(log(page), 'Waiting for 1 result');
  await click(page, 'Stop');
  await shows(page.getByRole('dialog'), '1 unfinished run');
  await click(page, 'Stop the agent');
  await north.aborted;
});

test('typing goes on after Stop, and a steer that was not read is shown with the next message', async () => {
  const { model, page } = await atWork();
  await say(page, 'Be brief');
  await unreadAre(page, 'Steer', 'Be brief');
  await click(page, 'Stop');
  await shows(log(page), 'goes in with the next message');
  await page.keyboard.type('run it now\n');
  (await model.next()).reply('Done');
  await unreadAre(page);
  await expect.poll(() => log(page).innerText()).toMatch(/Be brief.*run it now.*Done/s);
});

test('after Stop no follow-up starts, their text stays, and Retry goes on with what was stopped', async () => {
  const { api, model, page, call } = await atWork();
  for (const text of ['Second', 'Third']) await queue(page, text);
  await click(page, 'Stop');
  await shows(page.getByRole('dialog'), '2 waiting follow-ups');
  await click(page, 'Stop the agent');
  await call.aborted;
  await unreadAre(page, 'Never read', 'Second', 'Never read', 'Third');
  const { runs } = await api.ok('GET', '/v1/runs');
  expect(runs.filter(({ startedAt }) => startedAt).map(({ task }) => task)).toEqual(['Work']);

  await shows(log(page), 'This request was cancelled');
  await click(log(page), 'Retry');
  expect(heard(await model.next())).not.toMatch(/Second|Third/);
});

test('a message whose answer was lost is sent once, and leaves no card when it has been read', async () => {
  const { model, page, call } = await atWork();
  await page.route('**/messages', (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await say(page, 'Be brief');
  await shows(page.getByRole('alert'), 'did not answer');
  await page.keyboard.press('Enter');
  await expect.poll(() => messageBox(page).inputValue()).toBe('');
  await unreadAre(page, 'Steer', 'Be brief');

  call.reply(tool('ls'));
  (await model.next()).reply('Done');
  await shows(log(page), 'Done');
  await unreadAre(page);
  expect(await log(page).getByText('Be brief').count()).toBe(1);
});

test('a failed run is retried from the conversation, and its line stays', async () => {
  const { model, page, call } = await atWork();
  call.fail(400, 'No good');
  await click(log(page), 'Retry');
  (await model.next()).reply('Better');
  await shows(log(page), 'Better');
  await page.reload();
  await shows(log(page), 'Better');
  expect(await log(page).innerText()).toMatch(/failed before it was finished.*No good/);
  expect(await log(page).getByRole('button', { name: 'Retry' }).count()).toBe(0);
});

test('a run that ended before it started keeps its place and its reason', async () => {
  const { api, model, sessionKey, page, call } = await atWork();
  await api.cancel((await api.send(sessionKey, 'Too late', { queueMode: 'followup' })).runId);
  call.reply('Done');
  await api.send(sessionKey, 'More', { queueMode: 'followup' });
  await model.next();
  await page.reload();
  await expect.poll(() => log(page).innerText()).toMatch(/Never read.*Too late.*Cancelled by admin.*Done.*More/s);
});

test("a guest sees an admin's message at once, and a reader is offered nothing", async () => {
  const { api, as, model } = await startWorld();
  const guest = await as('guest', { workspace: 'shared' });
  const { sessionKey } = await guest.ok('POST', '/v1/sessions', {});
  const page = await openDashboard(guest, sessionKey);
  await shows(log(page), 'No messages yet');
  await api.send(sessionKey, 'Hello from the admin');
  (await model.next()).stream('Hello to you');
  await api.send(sessionKey, 'Be brief');
  await expect.poll(() => log(page).innerText()).toMatch(/from the admin.*Hello to you.*Steer from admin/s);
  expect(await log(page).getByRole('button').count()).toBe(0);

  const reader = await openDashboard(await as('reader', { scopes: ['operator.read'] }), sessionKey);
  await unreadAre(reader, 'Steer from admin', 'Be brief');
  expect(await reader.getByRole('region', { name: 'Conversation' }).getByRole('button').count()).toBe(0);
});

test('typing goes on after Start, Enter in an input method sends nothing, and a draft is kept', async () => {
  const { api, model } = await startWorld();
  const page = await openDashboard(api);
  await page.keyboard.type('First');
  await click(page, 'Start');
  await page.keyboard.type('run the tests', { delay: 20 });
  await mode(page).waitFor();
  const address = page.url();
  expect(await messageBox(page).inputValue()).toBe('run the tests');

  const browser = await page.context().newCDPSession(page);
  await browser.send('Input.imeSetComposition', { text: 'ni', selectionStart: 2, selectionEnd: 2 });
  await browser.send('Input.dispatchKeyEvent', { type: 'rawKeyDown', key: 'Enter', windowsVirtualKeyCode: 13 });
  await browser.send('Input.insertText', { text: '你' });
  // Safari's order: the composition has ended, and then its key goes down.
  await browser.send('Input.dispatchKeyEvent', { type: 'rawKeyDown', key: 'Enter', windowsVirtualKeyCode: 229 });

  await page.reload();
  await page.getByRole('link', { name: 'New session' }).click();
  await page.getByRole('button', { name: 'Start' }).waitFor();
  expect(await messageBox(page).inputValue()).toBe('');
  await page.goto(address);
  await mode(page).waitFor();
  await messageBox(page).press('Enter');
  await unreadAre(page, 'Steer', 'run the tests你');
  const first = await model.next();
  expect(first.said).toEqual(['First']);
  expect(first.toolNames).toContain('ask_user');
});

test('images are attached by button, paste and drop, and what Brood would refuse is not', async () => {
  const { api } = await startWorld();
  const buffer = await png(30, 20);
  const page = await openDashboard(api);
  const transfer = (name, type = 'image/png', bytes = [...buffer]) =>
    page.evaluateHandle(
      (file) => {
        const data = new globalThis.DataTransfer();
        data.items.add(new File([new Uint8Array(file.bytes)], file.name, { type: file.type }));
        return data;
      },
      { name, type, bytes },
    );
  const drop = async (...file) => page.dispatchEvent('main', 'drop', { dataTransfer: await transfer(...file) });

  const [chooser] = await Promise.all([page.waitForEvent('filechooser'), click(page, 'Attach images or PDFs')]);
  await chooser.setFiles({ name: '图 1.png', mimeType: 'image/png', buffer });
  await messageBox(page).evaluate(
    (field, clipboardData) => field.dispatchEvent(new globalThis.ClipboardEvent('paste', { clipboardData })),
    await transfer('pasted.png'),
  );
  await drop('dropped.png');
  await drop('notes.txt', 'text/plain');
  await shows(page.getByRole('alert'), 'notes.txt is not a PNG');
  await drop('broken.png', 'image/png', [1, 2, 3]);
  await say(page, 'Look');
  await shows(page.getByRole('alert'), '"broken.png"');
  await click(page, 'Remove broken.png');
  await click(page, 'Start');

  await expect
    .poll(() => log(page).locator('figcaption a').allInnerTexts())
    .toEqual(['图 1.png', 'pasted.png', 'dropped.png']);
  expect(await page.getByRole('list', { name: 'Attachments' }).count()).toBe(0);
});
