// Connections along a route. None looks a name up again, so what was checked is what is reached.
import { once } from 'node:events';
import { connect, isIP, type LookupFunction } from 'node:net';
import type { Duplex } from 'node:stream';
import { Agent, Client, type Dispatcher, ProxyAgent } from 'undici';
import { authorityOf, type Route } from './network-policy.ts';

function dialing(addresses: string[]) {
  const all = addresses.map((address) => ({ address, family: isIP(address) }));
  // With autoSelectFamily, Node asks for all the addresses and tries each.
  const lookup: LookupFunction = (_name, _options, done) => process.nextTick(done, null, all);
  return { lookup, autoSelectFamily: true };
}

function proxyHeaders({ username, password }: URL): Record<string, string> {
  if (!username && !password) return {};
  const credentials = Buffer.from(`${decodeURIComponent(username)}:${decodeURIComponent(password)}`);
  return { 'proxy-authorization': `Basic ${credentials.toString('base64')}` };
}

/** For HTTP requests to the route's host. The caller destroys it. */
export function dispatcherFor(route: Route): Dispatcher {
  if ('addresses' in route) return new Agent({ connect: dialing(route.addresses) });
  // Many proxies allow CONNECT only to port 443.
  return new ProxyAgent({ uri: route.proxy.origin, headers: proxyHeaders(route.proxy), proxyTunnel: false });
}

/** A TCP connection to the route's host, which ends when `signal` aborts. */
export async function openTunnel(route: Route, signal: AbortSignal): Promise<Duplex> {
  const { host, port } = route;
  if ('addresses' in route) {
    const socket = connect({ host, port, signal, allowHalfOpen: true, noDelay: true, ...dialing(route.addresses) });
    await once(socket, 'connect');
    return socket;
  }
  const path = authorityOf(host, port);
  const client = new Client(route.proxy.origin);
  try {
    const headers = { host: path, ...proxyHeaders(route.proxy) };
    const { statusCode, socket } = await client.connect({ path, headers, signal });
    if (statusCode === 200) return socket;
    socket.on('error', () => {}).destroy();
    throw new Error(`the operator's proxy answered ${statusCode}`);
  } finally {
    void client.destroy();
  }
}

/** The innermost cause: "fetch failed" and the error of several attempts say nothing. */
export function connectionProblem(error: unknown): string {
  const { cause, errors, message, code } = error as AggregateError & { code?: string };
  if (errors?.[0]) return connectionProblem(errors[0]);
  return message === 'fetch failed' && cause ? connectionProblem(cause) : message || String(code);
}
