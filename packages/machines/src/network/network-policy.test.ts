// The policy only decides: no test here connects to anything.
import { parseHostRule } from '@brood/shared';
import { expect, test } from 'vitest';
import { resolving } from '../../test/servers.ts';
import { NetworkPolicy } from './network-policy.ts';

/** Set aside for documentation, and public as far as the policy goes. */
const PUBLIC = '203.0.113.7';

const decide = (allow, url, options = { resolve: async () => [PUBLIC], env: {} }) =>
  new NetworkPolicy({ allow, ...options }).route(new URL(url)).then(
    (route) => route.addresses?.join() ?? route.proxy.host,
    (error) => error.message,
  );

test.each([
  ['a.test', 'https://a.test http://A.TEST. https://a.test:80', 'https://b.a.test https://ba.test http://a.test:22'],
  ['*.a.test', 'https://b.a.test https://c.b.a.test', 'https://a.test https://ba.test https://b.a.test.c.test'],
  ['A.test:8443', 'https://a.test:8443', 'https://a.test'],
  ['a.test:*', 'https://a.test http://a.test:22', `http://${PUBLIC}`],
  ['bücher.test', 'https://xn--bcher-kva.test https://BÜCHER.test', 'https://bucher.test'],
  ['*', `https://a.test http://${PUBLIC}`, 'http://a.test:22 http://localhost http://10.0.0.1 http://2130706433'],
  ['localhost:3000', 'http://localhost:3000 http://127.0.0.1:3000 http://[::1]:3000', 'http://localhost:6379'],
  ['10.1.0.0/16:5432', 'http://10.1.2.3:5432', 'http://10.2.0.1:5432 http://10.1.2.3 http://a.test:5432'],
  ['[fd00::]/8', 'http://[fd12::1]', 'http://[fe80::1] http://10.0.0.1'],
])('%s allows what it names, and nothing else', async (entry, allowed, refused) => {
  for (const url of allowed.split(' ')) expect(await decide([entry], url), url).toMatch(/^[\da-f.:,]+$/);
  for (const url of refused.split(' ')) expect(await decide([entry], url), url).toContain('is not allowed');
});

test('an entry that is not a host is rejected', () => {
  const entries = ['', 'https://a.test', 'a.test/path', 'a.*.test', '*a.test', 'a.test:0', 'a.test:65536', 'a b'];
  entries.push('u@a.test', 'a.test/8', '10.0.0.0/33', '*.10.0.0.1', '010.0.0.1', '10.1', '::1', '.a.test', '*.');
  expect(entries.filter(parseHostRule)).toEqual([]);
});

test('a name that leads to a private address is refused, unless the address is named too', async () => {
  const addresses = ['127.0.0.1', '0.0.0.0', '10.1.1.1', '172.31.0.1', '192.168.1.1', '169.254.0.1', '100.64.0.1'];
  addresses.push('::1', '::', 'fd00::1', 'fe80::1', '::ffff:10.1.1.1', '64:ff9b::a01:101', '2002:a01:101::');
  for (const address of addresses) {
    const options = resolving({ 'a.test': address });
    const refusal = await decide(['a.test', '*'], 'https://a.test', options);
    const [, toAdd] = /private address.*add "(.+)" to sandbox\.network\.allow/.exec(refusal);
    expect(await decide(['a.test', toAdd], 'https://a.test', options)).toBe(address);
  }
  expect(await decide(['a.test'], 'https://a.test', resolving({ 'a.test': ['10.1.1.1', PUBLIC] }))).toBe(PUBLIC);
});

test('a name that is not allowed is not looked up, and the refusal says what to add', async () => {
  const options = resolving({});
  expect(await decide(['a.test'], 'https://secret.b.test:8443', options)).toBe(
    'secret.b.test:8443 is not allowed. An operator can add "secret.b.test:8443" to sandbox.network.allow.',
  );
  expect(await decide(['a.test'], 'https://a.test', options)).toBe('a.test could not be resolved (ENOTFOUND)');
  expect(options.asked).toEqual(['a.test']);
});

test('a person can allow a public host, but no private address, by itself or through a name', async () => {
  const names = resolving({ 'a.test': PUBLIC, 'denied.test': PUBLIC, 'inside.test': '169.254.0.1' });
  const asked = [];
  const ask = async (host) => {
    asked.push(host);
    return host === 'denied.test' ? 'No.' : undefined;
  };
  const via = (url) => decide([], url, { ...names, ask });

  for (const url of ['https://a.test', 'http://A.test.:8443', `http://${PUBLIC}`]) expect(await via(url)).toBe(PUBLIC);
  expect(await via('https://denied.test')).toBe('denied.test:443 is not allowed. No.');
  expect(await via('https://inside.test')).toContain('leads to the private address');
  const never = ['localhost', '127.1', '[::1]', '10.0.0.1', '169.254.0.1', '[::ffff:10.0.0.1]', '*.a.test', '*'];
  for (const host of never) expect(await via(`http://${host}`)).toContain('An operator can add');

  expect(asked).toEqual(['a.test', 'a.test:8443', PUBLIC, 'denied.test', 'inside.test']);
  expect(names.asked).not.toContain('denied.test');
});

test("the operator's proxy is used as its variables say, for allowed hosts only", async () => {
  const names = { 'a.test': PUBLIC, 'x.direct.test': PUBLIC, 'mixed.test': [PUBLIC, '10.1.1.1'] };
  const env = { HTTP_PROXY: 'http://plain.test', https_proxy: 'http://secure.test', NO_PROXY: 'b.test, .direct.test' };
  const via = (url) => decide(['*.test', '127.0.0.1'], url, { ...resolving(names), env });
  expect(await via('http://a.test')).toBe('plain.test');
  expect(await via('https://only-the-proxy-knows.test')).toBe('secure.test');
  expect(await via('https://x.direct.test')).toBe(PUBLIC);
  expect(await via('http://localhost')).toBe('127.0.0.1');
  expect(await via('https://mixed.test')).toContain('private address');
  expect(await via('https://a.example')).toContain('is not allowed');
});
