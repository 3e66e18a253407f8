import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { AdminAccess } from './admin-access.ts';
import type { Logger } from './logger.ts';
import type { ProcessMetrics } from './metrics.ts';

/** Thousands of callers may connect at once; the kernel lowers this to its own limit. */
const LISTEN_BACKLOG = 65_535;
/** Longer than the 60 s for which load balancers keep an idle connection, so that they close first. */
const KEEP_ALIVE_MS = 75_000;
/** How long responses that are being written get at shutdown, before their connections are closed. */
const CLOSE_GRACE_MS = 250;

interface Routes {
  log: Logger;
  metrics: ProcessMetrics;
  admin: AdminAccess;
  /** Why the process cannot take work. Empty when it can. */
  reasonsNotReady(): string[];
  /** The handler for all other requests, if any. */
  fallback(): RequestListener | undefined;
}

export function createHttpServer(routes: Routes): Server {
  return createServer({ keepAlive: true, keepAliveTimeout: KEEP_ALIVE_MS }, (request, response) => {
    const isRead = request.method === 'GET' || request.method === 'HEAD';
    switch (isRead && request.url?.split('?', 1)[0]) {
      case '/healthz':
        return sendJson(response, 200, { status: 'ok' });
      case '/readyz': {
        const reasons = routes.reasonsNotReady();
        if (reasons.length === 0) return sendJson(response, 200, { status: 'ready' });
        return sendJson(response, 503, { code: 'not_ready', error: reasons.join('; ') });
      }
      case '/metrics':
        return sendMetrics(routes, request, response).catch((err) => {
          routes.log.error({ err }, 'cannot collect metrics');
          sendJson(response, 500, { code: 'internal', error: 'cannot collect metrics' });
        });
      default:
        return (routes.fallback() ?? notFound)(request, response);
    }
  });
}

const notFound: RequestListener = (_request, response) =>
  sendJson(response, 404, { code: 'not_found', error: 'this process serves only /healthz, /readyz and /metrics' });

export const bearerOf = ({ headers }: IncomingMessage): string =>
  /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';

async function sendMetrics(routes: Routes, request: IncomingMessage, response: ServerResponse): Promise<void> {
  if (!(await routes.admin.accepts(bearerOf(request)))) {
    response.setHeader('www-authenticate', 'Bearer');
    return sendJson(response, 401, { code: 'unauthorized', error: '/metrics needs the admin token' });
  }
  const { contentType, text } = await routes.metrics.scrape();
  response.writeHead(200, { 'content-type': contentType }).end(text);
}

function sendJson(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}

/** Returns the actual port, which differs when 0 was asked for. */
export async function listen(server: Server, host: string, port: number): Promise<number> {
  try {
    await once(server.listen({ host, port, backlog: LISTEN_BACKLOG }), 'listening');
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const cause = code === 'EADDRINUSE' ? 'it is in use; choose another with --port' : message;
    throw new Error(`cannot listen on port ${port} of ${host}: ${cause}`);
  }
  return (server.address() as AddressInfo).port;
}

export async function close(server: Server): Promise<void> {
  const forceClose = setTimeout(() => server.closeAllConnections(), CLOSE_GRACE_MS);
  await new Promise((closed) => server.close(closed));
  clearTimeout(forceClose);
}

/** A URL that reaches the server from this machine. */
export function urlOf(host: string, port: number): string {
  const reachable = host === '0.0.0.0' || host === '::' ? '127.0.0.1' : host;
  return `http://${reachable.includes(':') ? `[${reachable}]` : reachable}:${port}`;
}
