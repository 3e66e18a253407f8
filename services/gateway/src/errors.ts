import type { Logger } from '@brood/service';
import { HistoryUnavailable, invalid, LIMITS, type Refusal, Refused } from '@brood/shared';
import type { ErrorRequestHandler } from 'express';

const STATUS_BY_CODE: Record<string, number> = {
  unauthorized: 401,
  not_found: 404,
  idempotency_conflict: 409,
  already_decided: 409,
  name_taken: 409,
  not_pending: 409,
  worktree_in_use: 409,
  erased: 410,
  too_large: 413,
  rate_limited: 429,
  internal_error: 500,
  unavailable: 503,
  store_full: 503,
};

const HEADERS_BY_CODE: Record<string, Record<string, string>> = {
  unauthorized: { 'www-authenticate': 'Bearer' },
  rate_limited: { 'retry-after': '1' },
  unavailable: { 'retry-after': '1' },
  store_full: { 'retry-after': '5' },
};

/** Errors that Express and its body parser raise for a bad request carry a 4xx status. */
function refusalOf(error: Error & { status?: number; type?: string }): Refusal | undefined {
  if (error instanceof Refused || error instanceof HistoryUnavailable) return error.refusal;
  if (error.type === 'entity.too.large') return invalid('too_large', `The body is over ${LIMITS.requestBytes} bytes.`);
  if (error.type === 'entity.parse.failed')
    return invalid('invalid_json', `The body is not valid JSON: ${error.message}`);
  return error.status !== undefined && error.status < 500 ? invalid('invalid_request', error.message) : undefined;
}

export const errorHandler =
  (log: Logger): ErrorRequestHandler =>
  (error, _request, response, _next) => {
    const known = refusalOf(error);
    if (!known) log.error({ err: error }, 'a request failed');
    if (response.headersSent) return void response.end();
    const refusal = known ?? invalid('internal_error', "The request failed inside Brood. See the gateway's log.");
    const status = STATUS_BY_CODE[refusal.code] ?? (refusal.status === 'forbidden' ? 403 : 400);
    response
      .status(status)
      .set(HEADERS_BY_CODE[refusal.code] ?? {})
      .json(refusal);
  };
