// The dashboard's files. They hold no data, so they need no token.
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { invalid, notFound, Refused, refuse } from '@brood/shared';
import express, { type RequestHandler, Router } from 'express';
import { contentSecurityPolicy } from 'helmet';

/** The page shows what models wrote. Should any of it become markup, it could neither run nor fetch anything. */
const POLICY = {
  defaultSrc: ["'none'"],
  scriptSrc: ["'self'"],
  styleSrc: ["'self'"],
  imgSrc: ["'self'", 'blob:'],
  connectSrc: ["'self'"],
  baseUri: ["'none'"],
  formAction: ["'none'"],
  frameAncestors: ["'none'"],
  requireTrustedTypesFor: ["'script'"],
};

const NOT_BUILT = invalid('unavailable', 'The dashboard has not been built. Run: npm run build -w @brood/dashboard');

export function serveDashboard(): RequestHandler {
  const root = dirname(fileURLToPath(import.meta.resolve('@brood/dashboard/index.html')));
  const page: RequestHandler = (_request, response, next) =>
    response.sendFile(
      'index.html',
      { root },
      (error) => error && !response.headersSent && next(new Refused(NOT_BUILT)),
    );
  // An asset's name has its hash in it.
  const assets = express.static(join(root, 'assets'), { immutable: true, maxAge: '1y', redirect: false });
  return Router()
    .get('/', contentSecurityPolicy({ useDefaults: false, directives: POLICY }), page)
    .use('/assets', assets, () => refuse(notFound('The file')));
}
