// What stands around Brood in a test: a webhook's receiver, proxies, a command that can be watched.
import { execFileSync } from 'node:child_process';
import { EventEmitter, on, once } from 'node:events';
import { open } from 'node:fs/promises';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';
import { Webhook } from 'standardwebhooks';
import { onTestFinished } from 'vitest';
import { freePort } from './redis.ts';

const SECRET = `whsec_${Buffer.from('the secret of a test, and of nothing else').toString('base64')}`;

/** Has a server listen on loopback until the test ends, and returns its `host:port`. */
export async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections?.());
  return `127.0.0.1:${server.address().port}`;
}

/** A receiver that is down until `listen`. `next` gives a request whose signature holds, for the test to answer. */
export async function webhookReceiver() {
  const port = await freePort();
  const arrivals = new EventEmitter();
  const requests = on(arrivals, 'request');
  const server = createHttpServer(async (request, response) =>
    arrivals.emit('request', request.headers, await text(request), response),
  );
  onTestFinished(() => void server.close().closeAllConnections());
  return {
    config: { url: `http://127.0.0.1:${port}/hook`, secret: SECRET },
    listen: () => once(server.listen(port, '127.0.0.1'), 'listening'),
    async next() {
      const [headers, body, response] = (await requests.next()).value;
      return {
        id: headers['webhook-id'],
        payload: new Webhook(SECRET).verify(body, headers),
        answer: (status, answerHeaders = {}) => response.writeHead(status, answerHeaders).end(),
      };
    },
  };
}

/** Passes traffic to Redis. The first commit that holds each of `marks` is applied, but its reply is cut off. */
export async function cuttingProxy(redisUrl, marks) {
  const { hostname, port } = new URL(redisUrl);
  const pending = new Set(marks);
  const cut = [];
  const server = createServer({ noDelay: true }, (client) => {
    const redis = connect({ host: hostname, port: Number(port), noDelay: true });
    let doomedBy: string | undefined;
    client.on('data', (chunk) => {
      doomedBy ??= marks.find((mark) => chunk.includes(mark) && pending.delete(mark));
      redis.write(chunk);
    });
    redis.on('data', (chunk) => {
      if (!doomedBy || !chunk.includes('"outcomes"')) return client.write(chunk);
      cut.push(doomedBy);
      redis.destroy();
    });
    client.on('error', () => {}).on('close', () => redis.destroy());
    redis.on('error', () => {}).on('close', () => client.destroy());
  });
  return { url: `redis://${await listening(server)}`, cut };
}

/** A command that notes each of its starts in `starts.txt`, then hangs with a pipe open, which closes when it dies. */
export function hangingCommand(workspace) {
  const pipe = join(workspace, 'alive');
  execFileSync('mkfifo', [pipe]);
  return {
    command: 'echo started >> starts.txt; sleep 600 > alive',
    async started() {
      const reader = await open(pipe, 'r');
      return { died: reader.readFile().finally(() => reader.close()) };
    },
  };
}

/** An HTTP proxy, to which every host is 127.0.0.1. `tunnels` holds what it was asked to connect to. */
export async function httpProxy() {
  const tunnels = new Set();
  const server = createHttpServer().on('connect', ({ url }, client) => {
    tunnels.add(url);
    const target = connect(Number(url.split(':').at(-1)), '127.0.0.1', () => client.write('HTTP/1.1 200 OK\r\n\r\n'));
    pipeline(client, target, client, () => {});
  });
  return { url: `http://${await listening(server)}`, tunnels };
}
