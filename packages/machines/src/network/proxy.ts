import { setMaxListeners } from 'node:events';
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Server, Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { connectionProblem, dispatcherFor, openTunnel } from './connect.ts';
import { HostRefused, type NetworkPolicy } from './network-policy.ts';

/** Each costs this process two descriptors. Package managers open a few dozen. */
const MAX_CONNECTIONS = 256;
/** These concern one hop only. `host` is set from the URL that was checked. */
const NOT_FORWARDED = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect|host)$/;

const forwardable = (headers: IncomingHttpHeaders) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !NOT_FORWARDED.test(name)));

/** The way out of a sandbox that has an allow list: an HTTP proxy, and forwarded ports of the host's localhost. */
export class NetworkProxy {
  readonly #policy: NetworkPolicy;
  readonly #onProblem: (message: string) => void;
  readonly #listeners: Server[] = [];
  readonly #closing = new AbortController();
  /** An upload may take any time. */
  readonly #http = createServer({ requestTimeout: 0 });

  /** Most clients hide the body of a proxy's answer, so `onProblem` also gets why a request failed. */
  constructor(policy: NetworkPolicy, onProblem: (message: string) => void) {
    this.#policy = policy;
    this.#onProblem = onProblem;
    setMaxListeners(0, this.#closing.signal);
    this.#http.on('request', (request, response) => void this.#forward(request, response));
    this.#http.on('connect', (request, client, head) => void this.#connect(request.url ?? '', client, head));
  }

  /** Serves the proxy protocol on a listening server. */
  serve(listener: Server): void {
    this.#accept(listener, (client) => this.#http.emit('connection', client));
  }

  /** Joins each connection to that port of the host's localhost. */
  forwardPort(listener: Server, port: number): void {
    this.#accept(listener, (client) => {
      this.#tunnel(new URL(`https://localhost:${port}`), client).catch((error) => {
        this.#explain(`The host's localhost:${port}`, error);
        client.destroy();
      });
    });
  }

  close(): void {
    for (const listener of this.#listeners) listener.close();
    this.#closing.abort();
  }

  #accept(listener: Server, handle: (client: Socket) => void): void {
    this.#listeners.push(listener);
    listener.maxConnections = MAX_CONNECTIONS;
    listener.on('drop', () => this.#onProblem(`A connection was dropped, as ${MAX_CONNECTIONS} are open already.`));
    listener.on('error', (error) => this.#onProblem(`A connection was dropped: ${error.message}`));
    listener.unref().on('connection', (client) => {
      const { signal } = this.#closing;
      const destroy = () => client.destroy();
      signal.addEventListener('abort', destroy);
      client.on('error', destroy).on('close', () => signal.removeEventListener('abort', destroy));
      // A client that has sent everything may still wait for its answer.
      client.allowHalfOpen = true;
      handle(client.setNoDelay());
    });
  }

  async #connect(authority: string, client: Duplex, head: Buffer): Promise<void> {
    try {
      client.unshift(head);
      await this.#tunnel(new URL(`https://${authority}`), client, 'HTTP/1.1 200 Connection Established\r\n\r\n');
    } catch (error) {
      const { status, body } = this.#explain(authority, error);
      const length = Buffer.byteLength(body);
      client
        .resume()
        .end(`HTTP/1.1 ${status} Refused\r\nconnection: close\r\ncontent-length: ${length}\r\n\r\n${body}`);
    }
  }

  async #tunnel(url: URL, client: Duplex, greeting = ''): Promise<void> {
    const signal = abortedOnClose(client);
    const server = await openTunnel(await this.#policy.route(url), signal);
    client.write(greeting);
    pipeline(client, server, client, { signal }).catch(() => {
      server.destroy();
      client.destroy();
    });
  }

  async #forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { url: target = '', method = 'GET', headers } = request;
    const signal = abortedOnClose(response);
    if (!/^https?:\/\//i.test(target) || !URL.canParse(target)) {
      response.writeHead(400).end('This is a proxy: a request needs a whole http:// URL.\n');
      return;
    }
    const url = new URL(target);
    try {
      const dispatcher = dispatcherFor(await this.#policy.route(url));
      try {
        const hasBody = 'content-length' in headers || 'transfer-encoding' in headers;
        const answer = await dispatcher.request({
          origin: url.origin,
          path: url.pathname + url.search,
          method,
          headers: forwardable(headers),
          body: hasBody ? request : null,
          signal,
          // The command has a time limit of its own.
          headersTimeout: 0,
          bodyTimeout: 0,
        });
        await pipeline(answer.body, response.writeHead(answer.statusCode, forwardable(answer.headers)));
      } finally {
        void dispatcher.destroy();
      }
    } catch (error) {
      if (response.headersSent || signal.aborted) return void response.destroy();
      const { status, body } = this.#explain(url.host, error);
      response.writeHead(status, { 'content-type': 'text/plain' }).end(body);
    }
  }

  #explain(target: string, error: unknown): { status: number; body: string } {
    const isRefusal = error instanceof HostRefused;
    const message = isRefusal ? error.message : `${target} could not be reached: ${connectionProblem(error)}`;
    if ((error as Error).name !== 'AbortError') this.#onProblem(message);
    return { status: isRefusal ? 403 : 502, body: `${message}\n` };
  }
}

function abortedOnClose(stream: Duplex | ServerResponse): AbortSignal {
  const closed = new AbortController();
  stream.once('close', () => closed.abort());
  return closed.signal;
}
