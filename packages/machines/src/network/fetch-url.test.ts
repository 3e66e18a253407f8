import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { resolving, serve, upstreamProxy } from '../../test/servers.ts';
import { fetchUrl } from './index.ts';

const get = (network, url) =>
  fetchUrl(network, url, { maxBytes: 1000, headers: {}, signal: AbortSignal.timeout(20_000) }).then(
    ({ body, isCut }) => (isCut ? body.length : body.toString()),
    (error) => error.message,
  );

test('each redirect is checked, and the address that was checked is the one reached', async () => {
  const other = await serve((_, response) => response.end('other'));
  const site = await serve(({ url }, response) => {
    const location = { '/in': '/end', '/out': other.url, '/file': 'file:///a', '/loop': '/loop' }[url];
    response.writeHead(location ? 302 : 200, location && { location }).end('end');
  });
  const names = resolving({ 'site.test': '127.0.0.1' });
  const network = { allow: ['site.test:*', `127.0.0.1:${site.port}`], ...names };
  const base = `http://site.test:${site.port}`;

  expect(await get(network, `${base}/in`)).toBe('end');
  expect(names.asked).toHaveLength(site.seen.length);
  expect(await get(network, `${base}/out`)).toMatch(`redirect could not be followed. 127.0.0.1:${other.port} is not`);
  expect(await get(network, `http://site.test:${other.port}`)).toContain('private address');
  expect(await get(network, `${base}/file`)).toContain('Only http');
  expect(await get(network, `${base}/loop`)).toContain('more than 10 times');
  expect(await get(network, `http://a:b@site.test:${site.port}`)).toContain('password');
  expect(other.seen).toEqual([]);
});

test('a body is cut at the limit, however well it compresses and even if it never ends', async () => {
  const { url, port } = await serve((request, response) => {
    if (request.url === '/endless') response.write('x'.repeat(2000));
    else response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync('x'.repeat(100_000)));
  });
  const network = { allow: [`127.0.0.1:${port}`], ...resolving({}) };
  expect([await get(network, url), await get(network, `${url}/endless`)]).toEqual([1000, 1000]);
});

test("requests go through the operator's proxy", async () => {
  const proxy = await upstreamProxy((await serve(() => {})).port);
  const network = { allow: ['a.test'], ...resolving({}), env: { HTTP_PROXY: proxy.url } };
  expect(await get(network, 'http://a.test/x')).toBe('from upstream');
  // What lies behind the tunnel speaks no TLS.
  expect(await get(network, 'https://a.test/x')).toContain('a.test could not be reached');
  expect(proxy.seen).toEqual(['GET a.test http://a.test/x', 'CONNECT a.test:443']);
});
