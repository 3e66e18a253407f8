import { expect, test } from 'vitest';
import { flakyWebhook } from '../support/flaky-webhook.ts';
import { allMoved } from '../support/history.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { prepareWorld, startWorld } from '../support/world.ts';
import { click, details, openAt, rowsOf, shows, statsOf } from './page.ts';

test("Fleet's numbers are those of all processes, with executors that are full and a lane that is", async () => {
  const subagents = { maxConcurrent: 6, maxChildrenPerAgent: 20 };
  const world = await prepareWorld({ config: { executor: { slots: 2 }, agents: { defaults: { subagents } } } });
  const { model, inProcess, launch } = world;
  const [{ api }] = await Promise.all([
    inProcess(['gateway', 'spawn-admission', 'completion-announcer']),
    launch('run-executor'),
    launch('run-executor'),
  ]);
  const root = await api.start('Lead');
  (await model.next('Lead')).reply(...Array.from({ length: 12 }, (_, n) => spawn(`Dig ${n}`)), yieldTurn());
  const page = await openAt(api, '/fleet');

  await expect.poll(() => statsOf(page)).toMatchObject({ Executors: '2', Running: '4', Queued: '8', Waiting: '1' });
  await expect
    .poll(() => rowsOf(page, 'Waits'))
    .toEqual([
      ['Queued for a free executor slot', '2'],
      ['Queued behind a concurrency limit, an earlier run or a set-up', '6'],
      ["Waiting for their children's results", '1'],
    ]);
  await expect
    .poll(async () => (await rowsOf(page, 'Processes')).map(([, turns]) => turns).sort())
    .toEqual(['2', '2', '–']);

  (await model.next('Dig')).fail(400);
  for (let left = 11; left > 0; left--) (await model.next('Dig')).reply('Dug');
  const last = await model.next('Lead');
  await api.ended((await api.spawn('Dawdle', { runTimeoutSeconds: 1 })).runId);
  const lastReplyAt = Date.now();
  last.reply('Led');
  await api.ended(root.runId);
  await allMoved(world);

  await click(page, '1m');
  const ended = { Done: '12', Failed: '1', 'Timed out': '1', Cancelled: '0' };
  await expect.poll(() => statsOf(page)).toMatchObject({ Running: '0', Queued: '0', Waiting: '0', ...ended });
  // The lead was admitted first, over a second earlier, and counts when it ended.
  const { bucketMs, buckets } = await api.ok('GET', '/v1/fleet/activity?minutes=1');
  expect(buckets.findLast(({ done }) => done > 0).at + bucketMs).toBeGreaterThan(lastReplyAt);
});

test('Fleet shows a provider in trouble, and leads to a stuck delivery, whose attempts are shown', async () => {
  const webhook = await flakyWebhook();
  const { api, model, redis } = await startWorld({ config: webhook.config });
  model.on('Triage', (call) => call.reply('Triaged'));
  await api.ended((await api.spawn('Triage, undelivered')).runId);
  const { runId } = await api.spawn('Triage', { deliverTo: { webhook: 'hook' } });
  await webhook.recover(redis);
  model.on(/./, (call) => call.fail(401, 'The key has expired'));
  await api.spawn('Work');
  const page = await openAt(api, '/fleet');

  await expect
    .poll(() => rowsOf(page, 'Providers'))
    .toEqual([[expect.stringMatching(/^local\/scripted.*The key has expired/s), 'Key rejected', '1']]);
  await expect.poll(() => rowsOf(page, 'Waits')).toEqual([['Waiting for a model provider', '1']]);
  await page.getByText('Stuck deliveries').locator('..').getByRole('link', { name: '1' }).click();
  await shows(page.getByRole('table'), 'Delivery: the webhook answered 500');
  expect(await rowsOf(page, 'Runs')).toHaveLength(1);

  await page.getByRole('link', { name: 'Triage', exact: true }).click();
  const { count } = (await api.run(runId)).deliveryAttempts;
  await click(page, 'Retry delivery');
  await shows(details(page), `after ${count + 1} attempts`);
  const [accepted, failed] = await details(page).getByRole('listitem').allInnerTexts();
  expect([accepted, failed]).toEqual([expect.stringContaining('accepted'), expect.stringContaining('answered 500')]);

  await page.getByRole('link', { name: 'Fleet' }).click();
  await expect.poll(() => statsOf(page)).toMatchObject({ 'Stuck deliveries': '0', Done: '2' });
  await click(page, 'Bull Board');
  await page.getByText('brood-spawn').first().waitFor();
});
