import { readFile } from 'node:fs/promises';
import { afterAll, beforeEach, expect, onTestFinished } from 'vitest';
import { CHROMIUM, launchChromium, NO_CHROMIUM } from './chromium.ts';

let browser: ReturnType<typeof launchChromium> | undefined;
afterAll(async () => (await browser)?.close());
beforeEach(({ skip }) => skip(!CHROMIUM, NO_CHROMIUM));

/** A browser of its own. The test fails if the page throws, or asks anything of another origin. */
export async function openPage(url, options = {}) {
  browser ??= launchChromium();
  const viewport = { width: 1440, height: 900 };
  const context = await (await browser).newContext({ viewport, reducedMotion: 'reduce', ...options });
  context.setDefaultTimeout(30_000);
  const page = await context.newPage();
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.stack));
  page.on(
    'response',
    (response) => new URL(response.url()).origin === new URL(url).origin || faults.push(response.url()),
  );
  page.on('console', (message) => {
    const refusedByPolicy = /Content Security Policy|Trusted/.test(message.text());
    if (refusedByPolicy && !page.url().includes('/queues')) faults.push(message.text());
  });
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  return page;
}

export const sessionHash = (key, runId = undefined) =>
  `/sessions/${encodeURIComponent(key)}${runId ? `?run=${runId}` : ''}`;

/** The dashboard, signed in with this interface's token, at an address such as `/runs`. */
export async function openAt({ url, token }, address, options = {}) {
  const page = await openPage(`${url}/#token=${token}`, options);
  await page.getByRole('heading', { name: /^(New session|Runs)$/ }).waitFor();
  if (address !== '/') await page.goto(`${url}/#${address}`);
  return page;
}

/** The same, at a session if one is given. */
export const openDashboard = (api, sessionKey = undefined, options = {}) =>
  openAt(api, sessionKey ? sessionHash(sessionKey) : '/', options);

export const row = (page, name) => page.getByRole('treeitem', { name });
export const details = (page) => page.getByRole('region', { name: 'Selected run' });

/** The page's headline figures, by name. */
export const statsOf = async (page) =>
  Object.fromEntries(
    await page
      .locator('.stats > div')
      .evaluateAll((all) => all.map(({ children }) => [...children].map((one) => one.textContent.trim()))),
  );

/** The text of each cell in a table's body. */
export const rowsOf = (page, name) =>
  page
    .getByRole('table', { name })
    .locator('tbody tr')
    .evaluateAll((rows) => rows.map(({ cells }) => [...cells].map((cell) => cell.textContent)));

export const log = (page) => page.getByRole('log');
export const messageBox = (page) => page.getByRole('textbox', { name: 'Message' });
export const click = (scope, name) => scope.getByRole('button', { name, exact: true }).click();

export async function say(page, text) {
  await messageBox(page).fill(text);
  await page.keyboard.press('Enter');
}

/** Waits until an element's text has this in it. */
export const shows = (locator, text) => expect.poll(() => locator.innerText()).toContain(text);

export async function accessibilityFaults(page) {
  await page.evaluate(await readFile(new URL(import.meta.resolve('axe-core/axe.min.js')), 'utf8'));
  const { violations } = await page.evaluate(() => globalThis.axe.run({ preload: false }));
  return violations.flatMap(({ id, nodes }) =>
    nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`),
  );
}
