import { expect, test } from 'vitest';
import { cliIn } from '../cli/processes.ts';
import { httpProxy, webhookReceiver } from '../support/outside.ts';
import { prepareWorld } from '../support/world.ts';

/** Nothing listens there, so only the proxy leads to the server. */
const behindProxy = (url) => url.replace('127.0.0.1', '127.0.0.2');

test("model calls, webhooks and the doctor go through the environment's proxy", async () => {
  const [proxy, hook] = [await httpProxy(), await webhookReceiver()];
  const world = await prepareWorld({
    config: ({ model }) => ({
      models: { providers: { local: { baseUrl: behindProxy(model.url) } } },
      webhooks: { hook: { ...hook.config, url: behindProxy(hook.config.url) } },
    }),
  });
  const env = { http_proxy: proxy.url, no_proxy: 'example.com' };
  const { api } = await world.launch(undefined, { env });
  await hook.listen();

  await api.spawn('Work', { deliverTo: { webhook: 'hook' } });
  (await world.model.next('Work')).reply('Done');

  expect((await hook.next()).payload).toMatchObject({ status: 'done', result: 'Done' });
  const hosts = [world.model.url, hook.config.url].map((url) => new URL(behindProxy(url)).host);
  expect([...proxy.tunnels]).toEqual(hosts);

  const { brood, configFile } = await cliIn({ ...world, api }, env);
  const findings = JSON.parse((await brood(['doctor', '--json', '--config', configFile])).stdout);
  expect(findings).toContainEqual({ check: 'provider local', status: 'ok', detail: `${hosts[0]} answers` });
});
