// What the tests of the two refund examples share.
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseStrictJson } from '../../packages/service/src/strict-json.ts';
import { startWorldWithProducer } from '../cli/producer.ts';
import { tool } from '../support/model.ts';
import { freePort } from '../support/redis.ts';

export const EXAMPLES = join(import.meta.dirname, '../../examples');
const SECRET = Buffer.from("the secret of the shop's webhook").toString('base64');

/** A world with the examples' configuration. Its model refunds the order that is named, and reports what it is told. */
export async function startShop() {
  const config = parseStrictJson(await readFile(join(EXAMPLES, 'refunds.json5'), 'utf8'), 'json5');
  const port = await freePort();
  const webhook = { url: config.webhooks.shop.url.replace('7610', port), secret: SECRET };
  const world = await startWorldWithProducer({ config: { ...config, webhooks: { shop: webhook } } });
  world.model.on('Answer this customer', (call) =>
    call.step === 0
      ? call.reply(tool('refund', { order: Number(/Order (\d+)/.exec(call.task)[1]), cents: 2500 }))
      : call.reply(JSON.stringify(call.toolResults[0])),
  );

  async function payments() {
    const names = (await readdir(world.folder)).filter((name) => name.startsWith('refund-'));
    return Promise.all(names.map(async (name) => JSON.parse(await readFile(join(world.folder, name), 'utf8'))));
  }
  return { ...world, webhook, port, payments };
}
