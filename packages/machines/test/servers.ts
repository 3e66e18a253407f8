// Servers on loopback, for tests of the network policy. Nothing here reaches another host.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { onTestFinished } from 'vitest';

/** `seen` lists the requests that it has had. */
export async function serve(handler, address = '127.0.0.1') {
  const seen = [];
  const server = createServer((request, response) => {
    seen.push(`${request.method} ${request.headers.host} ${request.url}`);
    handler(request, response);
  }).listen(0, address);
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const { port } = server.address();
  return { server, seen, port, url: `http://${address}:${port}` };
}

/** An operator's proxy that wants a password. It answers plain requests itself, and tunnels to a port of 127.0.0.1. */
export async function upstreamProxy(tunnelPort) {
  const isKnown = ({ headers }) => headers['proxy-authorization'] === `Basic ${btoa('user:p@ss')}`;
  const { server, seen, port } = await serve((request, response) =>
    response.writeHead(isKnown(request) ? 200 : 407).end('from upstream'),
  );
  server.on('connect', (request, client) => {
    seen.push(`CONNECT ${request.url}`);
    if (!isKnown(request)) return void client.end('HTTP/1.1 407 Who\r\n\r\n');
    const target = connect(tunnelPort, '127.0.0.1');
    for (const socket of [client, target]) socket.on('error', () => {});
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    client.pipe(target).pipe(client);
  });
  return { seen, url: `http://user:p%40ss@127.0.0.1:${port}` };
}

/** Options for a policy that knows only these names, and no proxy. `asked` lists its look-ups. */
export function resolving(names) {
  const asked = [];
  async function resolve(name) {
    asked.push(name);
    if (!names[name]) throw Object.assign(new Error(name), { code: 'ENOTFOUND' });
    return [names[name]].flat();
  }
  return { resolve, asked, env: {} };
}
