import { isUtf8 } from 'node:buffer';
import { promisify } from 'node:util';
import type { Service, ServiceContext } from '@brood/service';
import { invalid, LIMITS, notFound, refuse, refuseInexactMetadata, refuseOvergrownJson } from '@brood/shared';
import { heapShare } from '@brood/store';
import express, { type RequestHandler, type Response } from 'express';
import helmet from 'helmet';
import { Doorkeeper } from './authenticate.ts';
import { serveDashboard } from './dashboard.ts';
import { answerErrors } from './errors.ts';
import { LargeBodies } from './large-body-limit.ts';
import { BOARD_PATH, serveBoard } from './queue-board/access.ts';
import { Unsent } from './response-buffer-limit.ts';
import type { Exchange, Route } from './route.ts';
import { ROUTES } from './routes/index.ts';

/** As it reads in Latin-1. The parser passes over it. */
const BYTE_ORDER_MARK = /^\xef\xbb\xbf/;

const UNREACHABLE = invalid('unavailable', 'Redis is not reachable. Nothing was done.');

/** On its way to a commit, a body is copied about ten times. */
const LARGE_BODIES_BYTES = heapShare(1 / 32);
const UNSENT_BYTES = heapShare(1 / 16);

/** Any body is read as JSON, so that a bare `curl -d` works. */
const readBody = promisify(
  express.json({
    limit: LIMITS.requestBytes,
    type: () => true,
    verify(_request, _response, body, charset) {
      if (charset !== 'utf-8') refuse(invalid('invalid_request', `The body must be UTF-8, not ${charset}.`));
      if (!isUtf8(body)) refuse(invalid('invalid_request', 'The body must be UTF-8.'));
      const json = body.toString('latin1');
      refuseOvergrownJson(json, 'The body');
      refuseInexactMetadata(json.replace(BYTE_ORDER_MARK, ''));
    },
  }),
);

export async function start(context: ServiceContext): Promise<Service> {
  const { store, log, metrics } = context;
  const doorkeeper = new Doorkeeper(context, await context.adminToken());
  const requests = metrics.counter('brood_http_requests_total', 'Authenticated HTTP requests.');
  const waiting = new Set<AbortController>();
  const largeBodies = new LargeBodies(LARGE_BODIES_BYTES);
  const unsent = new Unsent(UNSENT_BYTES);
  metrics.gauge('brood_http_unsent_bytes', 'Bytes of responses that wait for their readers.', () => unsent.bytes);
  let stopping = false;

  function signalFor(response: Response): AbortSignal {
    const controller = new AbortController();
    if (stopping || response.closed) controller.abort();
    else waiting.add(controller);
    response.on('close', () => {
      waiting.delete(controller);
      if (!response.writableFinished) controller.abort();
    });
    return controller.signal;
  }

  const authenticate: RequestHandler = async (request, response, next) => {
    if (!store.isReady()) refuse(UNREACHABLE);
    response.locals.principal = await doorkeeper.admit(request);
    requests.inc();
    next();
  };

  const serve =
    (route: Route): RequestHandler<Record<string, string>> =>
    async (request, response) => {
      let signal: AbortSignal | undefined;
      const exchange: Exchange = {
        ...context,
        principal: response.locals.principal,
        request,
        response,
        unsent,
        get signal() {
          signal ??= signalFor(response);
          return signal;
        },
      };
      await largeBodies.admit(request, exchange.principal.id, async () => {
        // The parser takes the request of a caller who has gone for one without a body.
        if (!request.socket.readable) return;
        await readBody(request, response);
        // A body can take long to arrive.
        if (request.body !== undefined) await store.principals.refuseIfRevoked(exchange.principal.id);
        const body = await route.handle(exchange);
        if (body) unsent.holdRest(response.status(route.status ?? 200).json(body));
      });
    };

  const app = express().set('etag', false);
  // Brood speaks plain HTTP; whatever terminates TLS in front of it decides on HTTPS.
  app.use(
    helmet({
      strictTransportSecurity: false,
      contentSecurityPolicy: { directives: { upgradeInsecureRequests: null } },
    }),
  );
  if (context.config.gateway.controlUi.enabled) app.use(serveDashboard()).use(BOARD_PATH, serveBoard(context));
  app.use(authenticate);
  for (const route of ROUTES) app[route.method](route.path, serve(route));
  app.use(() => refuse(notFound('The route')), answerErrors(log));

  return {
    handle: app,
    notReady: () => (store.fleet.replicasOf('spawn-admission') === 0 ? 'no spawn-admission is running' : undefined),
    async stop() {
      stopping = true;
      for (const controller of waiting) controller.abort();
    },
  };
}
