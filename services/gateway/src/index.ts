import { isUtf8 } from 'node:buffer';
import { promisify } from 'node:util';
import type { Service, ServiceContext } from '@brood/service';
import { invalid, LIMITS, notFound, Refused, refuse, refuseLossyJson, refuseOversizedJson } from '@brood/shared';
import { heapShare } from '@brood/store';
import express, { type RequestHandler, type Response } from 'express';
import helmet from 'helmet';
import { Auditor } from './audit.ts';
import { Authenticator } from './authenticate.ts';
import { serveDashboard } from './dashboard.ts';
import { errorHandler } from './errors.ts';
import { LargeBodyLimit } from './large-body-limit.ts';
import { principalOf } from './named-principal.ts';
import { BOARD_PATH, serveBoard } from './queue-board/access.ts';
import { ResponseBufferLimit } from './response-buffer-limit.ts';
import type { RequestContext, Route } from './route.ts';
import { ROUTES } from './routes/index.ts';
import { TokenWatch } from './token-watch.ts';

const UNREACHABLE = invalid('unavailable', 'Redis is not reachable. Nothing was done.');

/** On its way to a commit, a body is copied about ten times. */
const LARGE_BODIES_BYTES = heapShare(1 / 32);
const RESPONSE_BUFFER_BYTES = heapShare(1 / 16);

/** Any body is read as JSON, so that a bare `curl -d` works. */
const readBody = promisify(
  express.json({
    limit: LIMITS.requestBytes,
    type: () => true,
    verify(_request, _response, body, charset) {
      if (charset !== 'utf-8') refuse(invalid('invalid_request', `The body must be UTF-8, not ${charset}.`));
      if (!isUtf8(body)) refuse(invalid('invalid_request', 'The body must be UTF-8.'));
      // Like the parser, this skips a byte order mark.
      const json = new TextDecoder().decode(body);
      refuseOversizedJson(json, 'The body');
      refuseLossyJson(json);
    },
  }),
);

export async function start(context: ServiceContext): Promise<Service> {
  const { store, log, metrics } = context;
  await context.admin.share();
  const authenticator = new Authenticator(context, await context.admin.token());
  const requests = metrics.counter('brood_http_requests_total', 'Authenticated HTTP requests.');
  const [tokenWatch, auditor] = [new TokenWatch(store), new Auditor()];
  const waiting = new Set<AbortController>();
  const largeBodyLimit = new LargeBodyLimit(LARGE_BODIES_BYTES);
  const bufferLimit = new ResponseBufferLimit(RESPONSE_BUFFER_BYTES);
  metrics.gauge('brood_http_unsent_bytes', 'Bytes of responses that wait for their readers.', () => bufferLimit.bytes);
  let stopping = false;

  function signalFor(route: Route, response: Response): AbortSignal {
    const controller = new AbortController();
    if (stopping || response.closed) {
      controller.abort();
      return controller.signal;
    }
    waiting.add(controller);
    const stopWatching = tokenWatch.watch(response.locals.token, response.locals.changesSeen, (refused) => {
      if (route.streams || response.headersSent) response.destroy();
      controller.abort(refused);
    });
    response.on('close', () => {
      stopWatching();
      waiting.delete(controller);
      if (!response.writableFinished) controller.abort();
    });
    return controller.signal;
  }

  const authenticate: RequestHandler = async (request, response, next) => {
    if (!store.isReady()) refuse(UNREACHABLE);
    response.locals.changesSeen = tokenWatch.changes;
    response.locals.token = await authenticator.authenticate(request);
    requests.inc();
    next();
  };

  const serve =
    (route: Route): RequestHandler<Record<string, string>> =>
    async (request, response) => {
      let signal: AbortSignal | undefined;
      const { principal, generation } = response.locals.token;
      const ctx: RequestContext = {
        ...context,
        principal,
        generation,
        request,
        response,
        bufferLimit,
        get signal() {
          signal ??= signalFor(route, response);
          return signal;
        },
      };
      await largeBodyLimit.run(request, ctx.principal.id, async () => {
        // The parser would treat a disconnected caller's request as one without a body.
        if (!request.socket.readable) return;
        await readBody(request, response);
        // A body can take long to arrive.
        if (request.body !== undefined) await store.principals.recheck(principal.id, generation);
        ctx.principal = await principalOf(store, principal, route, request);
        const body = await auditor.handle(route, ctx).finally(() => {
          if (signal?.reason instanceof Refused) throw signal.reason;
        });
        if (body) bufferLimit.trackRemainder(response.status(route.status ?? 200).json(body));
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
  app.use(() => refuse(notFound('The route')), errorHandler(log));

  return {
    handle: app,
    notReady: () => (store.fleet.replicasOf('spawn-admission') === 0 ? 'no spawn-admission is running' : undefined),
    async stop() {
      stopping = true;
      for (const controller of waiting) controller.abort();
    },
  };
}
