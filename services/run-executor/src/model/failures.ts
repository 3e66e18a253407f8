import { STATUS_CODES } from 'node:http';
import { z } from 'zod';
import type { Failure } from './model-error.ts';
import { type ResponseHeaders, retryAfterMsOf } from './rate-limits.ts';

/** No status code means "too long", so each server's wording has to be known. */
const OVERFLOW = new RegExp(
  [
    'context[_ ]length[_ ]exceeded', // OpenAI's code, which many servers copy
    '(prompt|input) is too long', // Anthropic, Bedrock
    'exceeds? (the )?(available |model.s )?context (window|size|limit|length)', // OpenAI, llama.cpp, Anthropic, Ollama
    'maximum (context|prompt|model) length', // vLLM, OpenRouter, DeepSeek, Mistral, xAI
    'input token count.{0,40}exceeds', // Google
    '(greater|longer) than the (model.s )?context length', // LM Studio, SGLang
    'reduce the length of the messages', // Groq
  ].join('|'),
  'i',
);
/** Sent as a rate limit, though one request is more than a minute's tokens and no wait would let it through. */
const OVER_A_WHOLE_LIMIT = /request too large for/i;
/** Sent with status 429, or by Anthropic with 400. Google words a per-minute limit as a quota too. */
const QUOTA_SPENT =
  /insufficient[_ ](quota|balance|credits)|billing_(hard_limit|not_active)|spend(ing)?[_ ](limit|cap)|credits are depleted|credit balance is too low|API usage limits|"quotaId":\s*"[^"]*PerDay|limit: 0\b/i;
/** Google and xAI reject a key with status 400, and an error inside a stream may have no status. */
const KEY_REJECTED =
  /API_KEY_INVALID|API key (not valid|expired)|(invalid|incorrect)[_ ]api[_ ]key|authentication_error/i;
const RATE_LIMITED = /rate_limit|rate limit (reached|exceeded)|too_many_requests|throttlingException/i;
/** The server could not read a tool call that the model wrote. Groq's SDK passes on its messages but not their code. */
const MALFORMED_CALL = new RegExp(
  [
    'tool_use_failed|tool call validation failed|failed to call a function|model called a tool', // Groq
    'output that could not be parsed', // Groq
    '(failed to parse|error parsing) tool call', // Groq, llama.cpp, Ollama
    'invalid sequence as part of ToolUse', // Bedrock
  ].join('|'),
  'i',
);
/** These speak of the server, whatever was asked of it. 498 is Groq's, and 529 Anthropic's. */
const UNAVAILABLE_STATUSES = new Set([498, 503, 529]);
const RETRYABLE_CLIENT_STATUSES = new Set([408, 409, 424, 425, 499]);
/** A gateway stopped waiting, but the model behind it may have gone on. */
const GATEWAY_TIMEOUTS = new Set([504, 524]);
/** Errors of a connection that was open, so the request may have arrived. */
const LOST_CONNECTION = /^(UND_ERR_(SOCKET|HEADERS_TIMEOUT)|ECONNRESET|EPIPE|HPE_.*)$/;
const MISCONFIGURED = /^UND_ERR_INVALID_ARG$|CERT|^ERR_SSL_WRONG_VERSION|^UNABLE_TO_VERIFY/;

const explanation = z.union([z.string(), z.object({ message: z.string() }).transform(({ message }) => message)]);
const errorBody = z.union([
  z.object({ error: explanation }).transform(({ error }) => error),
  z.object({ detail: explanation }).transform(({ detail }) => detail),
  explanation,
]);
/** An error event as the SDK hands it on: in its own shape, or as an OpenAI-compatible server sent it. */
const errorEvent = z.object({
  message: z.string(),
  statusCode: z.number().optional().catch(undefined),
  code: z.unknown().optional(),
  type: z.unknown().optional(),
  data: z.unknown().optional(),
});

/** `evidence` is all that the provider said, codes and details included. */
function kindOf(status: number | undefined, evidence: string): Failure['kind'] {
  if (status === 402 || QUOTA_SPENT.test(evidence)) return 'quota';
  if (status === 413 || (status === 429 ? OVER_A_WHOLE_LIMIT : OVERFLOW).test(evidence)) return 'context-overflow';
  if (status === 429) return 'rate-limit';
  if (status === 401 || status === 403 || KEY_REJECTED.test(evidence)) return 'key';
  if (status === undefined) return 'transient';
  if (UNAVAILABLE_STATUSES.has(status)) return 'unavailable';
  return status >= 500 || RETRYABLE_CLIENT_STATUSES.has(status) ? 'transient' : 'permanent';
}

export const isMalformedCall = ({ message }: { message: string }): boolean => MALFORMED_CALL.test(message);

function messageIn(body: string): string {
  try {
    // Google's OpenAI-compatible endpoint wraps its error in an array.
    return errorBody.parse([JSON.parse(body)].flat()[0]);
  } catch {
    return body.trim();
  }
}

/** The provider answered with an error status. */
export function refusal(status: number, headers: ResponseHeaders, body: string): Failure {
  return {
    message: messageIn(body) || `HTTP ${status} ${STATUS_CODES[status] ?? ''}`.trim(),
    kind: kindOf(status, body),
    status,
    retryAfterMs: retryAfterMsOf(body, headers),
    mayHaveBilled: GATEWAY_TIMEOUTS.has(status),
  };
}

/** No answer came. */
export function connectionFailure({ message, code = '' }: NodeJS.ErrnoException): Failure {
  const mayHaveArrived = LOST_CONNECTION.test(code);
  return {
    message: `No answer from the provider: ${message || code}`,
    kind: MISCONFIGURED.test(code) ? 'permanent' : mayHaveArrived ? 'transient' : 'unavailable',
    mayHaveBilled: mayHaveArrived,
  };
}

/** The provider accepted the request, then sent an error event or broke off. */
export function streamFailure(error: unknown, hadOutput: boolean): Failure {
  // The SDK wraps a broken connection in an error that carries the response's status, 200.
  const event = errorEvent.safeParse(error instanceof Error && error.cause instanceof Error ? error.cause : error).data;
  const { message = 'The provider sent an error with no message', statusCode, code, type, data } = event ?? {};
  // OpenAI reports a rate limit inside a 200, by its code alone.
  const status = RATE_LIMITED.test(JSON.stringify([code, type ?? message]))
    ? 429
    : [statusCode, Number(code)].find((value) => value !== undefined && value >= 400 && value < 600);
  const evidence = JSON.stringify([message, code, type, data]);
  return {
    message: status === undefined ? `The reply broke off: ${message}` : message,
    kind: kindOf(status ?? (type === 'invalid_request_error' ? 400 : undefined), evidence),
    status,
    retryAfterMs: retryAfterMsOf(evidence),
    // A model can think, and be billed for it, without sending anything. An overloaded one never began.
    mayHaveBilled: hadOutput || status === undefined || (status >= 500 && !UNAVAILABLE_STATUSES.has(status)),
  };
}
