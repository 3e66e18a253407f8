import { once } from 'node:events';
import { beforeEach, expect, test } from 'vitest';
import { noSandbox, open, scratch } from '../../test/fixture.ts';
import { resolving, serve, upstreamProxy } from '../../test/servers.ts';

beforeEach(({ skip }) => skip(noSandbox !== undefined, noSandbox));

const sandboxWith = (network) => open({ root: scratch().root, sandbox: { network } });
/** Sends text to the proxy, and prints its answer. */
const toProxy = (text) => `exec 3<>/dev/tcp/127.0.0.1/\${http_proxy##*:}; printf '${text}' >&3; cat <&3`;
const request = (target, more = '\\r\\n') =>
  `POST ${target} HTTP/1.1\\r\\nHost: forged.test\\r\\nConnection: close\\r\\n${more}`;
const tunnel = (authority) => `CONNECT ${authority} HTTP/1.1\\r\\n\\r\\n${request('/tunnelled')}`;

test('commands reach the allowed hosts through the proxy, and nothing else', async () => {
  const site = await serve((request, response) => request.pipe(response.setHeader('x-site', 'yes')), '127.0.0.2');
  const other = await serve((_, response) => response.end(), '127.0.0.2');
  const names = resolving({ 'a.site.test': '127.0.0.2' });
  const { sh } = sandboxWith({ allow: ['*.site.test:*', `127.0.0.2:${site.port}`], ...names });
  const host = `a.site.test:${site.port}`;

  expect(await sh(toProxy(request(`http://${host}/a?b`, 'Content-Length: 4\\r\\n\\r\\nsent')))).toMatch(
    /x-site.*sent/s,
  );
  expect(await sh(toProxy(tunnel(host)))).toMatch(/^HTTP\/1.1 200 Connection.*x-site/s);
  expect(await sh(`node -e "fetch('http://${host}/node').then((r) => console.log(r.status))"`)).toBe('200\n');
  await sh(`git ls-remote http://${host}/repo`);
  expect(site.seen.slice(0, 4)).toEqual([
    `POST ${host} /a?b`,
    'POST forged.test /tunnelled',
    `GET ${host} /node`,
    `GET ${host} /repo/info/refs?service=git-upload-pack`,
  ]);

  for (const target of [`a.site.test:${other.port}`, `127.0.0.2:${other.port}`, `unlisted.test:${site.port}`]) {
    for (const text of [request(`http://${target}/`), tunnel(target)])
      expect(await sh(toProxy(text))).toMatch(/^HTTP\/1.1 403/);
  }
  for (const text of ['nonsense\\r\\n\\r\\n', request('/'), request('ftp://a.site.test/'), tunnel('[')]) {
    expect(await sh(toProxy(text))).toMatch(/^HTTP\/1.1 (400|502)/);
  }
  expect(await sh(`cat < /dev/tcp/127.0.0.2/${site.port}`)).toContain('Connection refused');
  expect(await sh('git ls-remote https://unlisted.test/repo')).toMatch(
    /\n\[unlisted.test:443 is not allowed. An operator can add "unlisted.test" to sandbox.network.allow.\]\n$/,
  );
  expect(await sh('true')).toBe('');
  expect(other.seen).toEqual([]);
  expect(names.asked).not.toContain('unlisted.test');
});

test("a named port of the host's localhost appears on the sandbox's, until the machine is closed", async () => {
  const [named, unnamed] = [await serve(() => {}), await serve(() => {})];
  const { machine, sh } = sandboxWith({ allow: [`localhost:${named.port}`], ...resolving({}) });
  const connected = once(named.server, 'connection');
  await machine.start({ command: `exec 3<>/dev/tcp/127.0.0.1/${named.port}; cat <&3` });
  const [socket] = await connected;
  expect(await sh(`cat < /dev/tcp/127.0.0.1/${unnamed.port}`)).toContain('Connection refused');
  await Promise.all([once(socket, 'close'), machine.close()]);
});

test("the proxy goes through the operator's own, whose password commands never see", async () => {
  const site = await serve((_, response) => response.end('from site'));
  const proxy = await upstreamProxy(site.port);
  const { sh } = sandboxWith({ allow: ['a.test'], ...resolving({}), env: { HTTP_PROXY: proxy.url } });
  expect(await sh(toProxy(request('http://a.test/x')))).toMatch(/^HTTP\/1.1 200.*from upstream/s);
  expect(await sh(toProxy(tunnel('a.test:443')))).toContain('from site');
  expect(await sh(toProxy(tunnel('b.test:443')))).toContain('not allowed');
  expect(proxy.seen).toEqual(['POST a.test http://a.test/x', 'CONNECT a.test:443']);
  expect(await sh('env')).not.toContain('user:');
});

test('with the network off, a command that needs it is told what to set', async () => {
  expect(await sandboxWith(false).sh('git ls-remote https://a.test/repo')).toMatch(
    /\[The network is off.*allow\.\]\n$/,
  );
});
