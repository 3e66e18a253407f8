import { expect, test } from 'vitest';
import { startWorld } from '../support/world.ts';
import { click, openDashboard } from './page.ts';

test('signing out ends the other tabs and Bull Board', async () => {
  const { api } = await startWorld();
  const page = await openDashboard(api);
  const [other, board] = [await page.context().newPage(), await page.context().newPage()];
  await other.goto(api.url);
  await other.getByRole('heading', { name: 'New session' }).waitFor();
  await board.goto(`${api.url}/#/fleet`);
  await click(board, 'Bull Board');
  await board.waitForURL(/\/queues/);
  const boardStatus = () => board.evaluate(async () => (await fetch('/queues/api/queues')).status);
  expect(await boardStatus()).toBe(200);

  await click(page, 'Sign out');

  await other.getByLabel('Token').waitFor();
  await expect.poll(boardStatus).toBe(401);
});
