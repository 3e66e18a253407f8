import { once } from 'node:events';
import { createServer } from 'node:http';
import { request } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { outboundDispatcher } from './outbound.ts';

async function listening(server, host) {
  await once(server.listen(0, host), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `${host}:${server.address().port}`;
}

/** Asks a server on `host` for a page, with `settings(proxy)` as the environment. The proxy refuses every tunnel. */
async function ask(scheme, host, settings) {
  const tunnels = [];
  const proxy = createServer().on('connect', ({ url, headers }, socket) => {
    tunnels.push({ url, authorization: headers['proxy-authorization'] });
    socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  });
  const server = createServer((_request, response) => response.end('direct'));
  const target = await listening(server, host);
  const dispatcher = outboundDispatcher({}, settings(`http://me:pass@${await listening(proxy, '127.0.0.1')}`));
  onTestFinished(() => dispatcher.destroy());
  const answer = await request(`${scheme}://${target}`, { dispatcher }).then(({ body }) => body.text(), String);
  return { answer, tunnels, target };
}

test.each([
  ['https', 'HTTPS_PROXY'],
  ['https', 'https_proxy'],
  ['http', 'HTTP_PROXY'],
])('%s goes through %s, and never round it', async (scheme, name) => {
  const { answer, tunnels, target } = await ask(scheme, '127.0.0.2', (proxy) => ({ [name]: proxy }));
  expect(tunnels).toEqual([{ url: target, authorization: `Basic ${btoa('me:pass')}` }]);
  expect(answer).toContain('Proxy response (403)');
});

test.each([
  ['no proxy is set', '127.0.0.2', () => ({})],
  ['NO_PROXY names the host', '127.0.0.2', (proxy) => ({ HTTP_PROXY: proxy, NO_PROXY: 'example.com, 127.0.0.2' })],
  ['NO_PROXY is *', '127.0.0.2', (proxy) => ({ HTTP_PROXY: proxy, NO_PROXY: '*' })],
  ['the server is on this host', '127.0.0.1', (proxy) => ({ HTTP_PROXY: proxy })],
])('the connection is direct when %s', async (_, host, settings) => {
  expect(await ask('http', host, settings)).toMatchObject({ answer: 'direct', tunnels: [] });
});

test('a proxy that is no URL is refused, without quoting it', () => {
  expect(() => outboundDispatcher({}, { HTTPS_PROXY: 'me:pass@proxy:3128' })).toThrow(
    /^HTTPS_PROXY must be a URL, such as http:\/\/proxy.example.com:3128$/,
  );
});
