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

/** The dashboard, signed in with this interface's token, at a session if one is given. */
export async function openDashboard({ url, token }, sessionKey = undefined, options = {}) {
  const page = await openPage(`${url}/#token=${token}`, options);
  await page.getByRole('heading', { name: 'New session' }).waitFor();
  if (sessionKey) await page.goto(`${url}/#/sessions/${encodeURIComponent(sessionKey)}`);
  return page;
}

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
