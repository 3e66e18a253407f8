import { join } from 'node:path';
import { Webhook } from 'standardwebhooks';
import { expect, test } from 'vitest';
import { startNode } from '../cli/processes.ts';
import { pending } from '../support/approvals.ts';
import { EXAMPLES, startShop } from './shop.ts';

test('a refund waits for the person behind a webhook, and is made once or not at all', async () => {
  const { api, folder, producerUrl, webhook, port, payments } = await startShop();
  const env = {
    BROOD_URL: api.url,
    BROOD_TOKEN: api.token,
    BROOD_REDIS_URL: producerUrl,
    WEBHOOK_SECRET: webhook.secret,
    PORT: port,
  };
  const shop = (complaint, input) =>
    startNode([join(EXAMPLES, 'approve-refund.ts'), complaint], { cwd: folder, env, input });
  async function post(delivery, secret) {
    const [body, now] = [JSON.stringify(delivery), new Date()];
    const headers = {
      'webhook-id': delivery.deliveryId,
      'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
      'webhook-signature': new Webhook(secret).sign(delivery.deliveryId, now, body),
    };
    return (await fetch(webhook.url, { method: 'POST', headers, body })).status;
  }

  const allowing = shop('Order 4711 came broken.', null);
  await allowing.prints('Allow refund');
  const [approval] = await pending(api);
  const unsigned = { ...approval, type: 'approval', deliveryId: 'other', args: { order: 1, cents: 1 } };
  expect(await post(unsigned, btoa('the secret of somebody else'))).toBe(401);
  expect(await payments()).toEqual([]);
  allowing.child.stdin.end('yes\n');

  expect(await allowing).toEqual({
    code: 0,
    stderr: '',
    stdout: [
      'Allow refund {"order":4711,"cents":2500}? Type yes, or the reason why not.',
      'Refunded 2500 cents for order 4711.',
      'To the customer: {"refunded":true}\n',
    ].join('\n'),
  });
  expect(await api.ok('GET', `/v1/approvals/${approval.id}`)).toMatchObject({ status: 'allowed', decidedBy: 'admin' });

  const denied = await shop('Order 4712 is the wrong colour.', 'It is over 30 days old.\n');
  expect(denied).toMatchObject({ code: 0, stdout: expect.stringMatching(/customer: .*approval_denied.*30 days old/) });
  expect(await payments()).toEqual([{ order: 4711, cents: 2500 }]);
});
