// Puts the proxy on a sandbox's own localhost. A socket stays in the network namespace that it was made in, so a
// short-lived process listens there and hands its sockets to us. Nothing has to relay between the two networks.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import type { Server } from 'node:net';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { type NetworkOptions, NetworkPolicy } from '../network/network-policy.ts';
import { NetworkProxy } from '../network/proxy.ts';
import { LAUNCH_TIMEOUT_MS, type SharedNamespaces } from './namespaces.ts';

/** Port 0 is the proxy's, and comes last so that it takes none of the others. A port under 1024 may be refused. */
const LISTEN = `(async () => {
  for (const port of [...process.argv.slice(1).map(Number), 0]) {
    const server = require('node:net').createServer();
    await new Promise((next) => {
      server.on('error', (error) => next(console.error(error.message)));
      server.listen(port, '127.0.0.1', () => process.send(port, server, next));
    });
    server.unref();
  }
})()`;

export interface SandboxNetwork {
  /** Sends commands' requests to the proxy. */
  env: Record<string, string>;
  close(): void;
}

export async function openNetwork(
  namespaces: SharedNamespaces,
  options: NetworkOptions,
  onProblem: (message: string) => void,
): Promise<SandboxNetwork> {
  const policy = new NetworkPolicy(options);
  const proxy = new NetworkProxy(policy, onProblem);
  const descriptors: number[] = [];
  let url: string | undefined;
  try {
    const [program = '', ...args] = namespaces.enter(descriptors);
    const child = spawn(program, [...args, process.execPath, '-e', LISTEN, ...policy.localPorts().map(String)], {
      env: {},
      timeout: LAUNCH_TIMEOUT_MS,
      stdio: ['ignore', 'ignore', 'pipe', 'ipc', ...descriptors],
    });
    child.on('message', (port: number, listener: Server) => {
      if (port !== 0) return proxy.forwardPort(listener, port);
      proxy.serve(listener);
      url = `http://127.0.0.1:${(listener.address() as { port: number }).port}`;
    });
    const [, errors] = await Promise.all([once(child, 'close'), text(child.stderr as Readable)]);
    if (!url) throw new Error(`its proxy could not listen: ${errors.trim()}`);
    return { env: proxyEnv(url), close: () => proxy.close() };
  } catch (error) {
    proxy.close();
    throw error;
  } finally {
    for (const fd of descriptors) closeSync(fd);
  }
}

function proxyEnv(url: string): Record<string, string> {
  const own = 'localhost,127.0.0.1,::1,0.0.0.0';
  return {
    // Programs disagree about the case.
    ...{ http_proxy: url, https_proxy: url, no_proxy: own },
    ...{ HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: own },
    // Node's own clients ignore those without it.
    NODE_USE_ENV_PROXY: '1',
  };
}
