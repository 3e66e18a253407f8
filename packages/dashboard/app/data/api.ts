import { signal } from '@preact/signals';

const TOKEN_KEY = 'brood.token';
/** Longer than the gateway waits for admission. */
const TIMEOUT_MS = 40_000;

export const token = signal(localStorage.getItem(TOKEN_KEY));
/** Why the last token was dropped, unless its owner chose that. */
export const signInProblem = signal<string>();
/** False from a request that got no answer until one that does. */
export const reachable = signal(true);

export function signIn(given: string): void {
  // Anything else cannot even be put in a header.
  if (!/^[!-~]+$/.test(given)) {
    signOut('That is not a token: it has spaces or unusual characters in it.');
    return;
  }
  localStorage.setItem(TOKEN_KEY, given);
  signInProblem.value = undefined;
  token.value = given;
}

export function signOut(problem?: string): void {
  localStorage.removeItem(TOKEN_KEY);
  signInProblem.value = problem;
  token.value = null;
  // Bull Board has a cookie of its own, which no script can remove.
  fetch('queues/access', { method: 'DELETE', keepalive: true }).catch(() => {});
}

// Another tab has signed out, or in. Loading afresh also drops all that this one has shown.
addEventListener('storage', ({ key }) => {
  if ((key === TOKEN_KEY || key === null) && localStorage.getItem(TOKEN_KEY) !== token.peek()) location.reload();
});

/** Brood refused the request. After any other error it may or may not have taken effect, and is worth repeating. */
export class Refusal extends Error {}

/** The response to a request that succeeded. `path` is under `/v1`. */
export async function open(path: string, init: RequestInit): Promise<Response> {
  const sent = token.peek();
  const headers = { authorization: `Bearer ${sent}`, ...init.headers };
  const response = await fetch(`v1${path}`, { ...init, headers, cache: 'no-store' }).catch(() => undefined);
  if (init.signal?.reason?.name !== 'AbortError') reachable.value = response !== undefined && response.status < 502;
  if (!response) throw new Error('Brood did not answer.');
  if (response.ok) return response;
  if (response.status === 401 && sent === token.peek()) signOut('Brood did not accept that token.');
  const { error = `Brood answered ${response.status}.` } = await response.json().catch(() => ({}));
  throw response.status < 500 && response.status !== 429 ? new Refusal(error) : new Error(error);
}

export const read = async <T>(path: string): Promise<T> =>
  (await open(path, { signal: AbortSignal.timeout(TIMEOUT_MS) })).json();

/** Counts this page's own changes, after each of which everything shown is read again. */
export const changes = signal(0);

/** The last write, while it is not known to have been done or refused. Repeating it must not do it twice. */
let pendingWrite: { request: string; key: string } | undefined;

export async function write<T>(method: 'POST' | 'PATCH' | 'DELETE', path: string, fields: object = {}): Promise<T> {
  const body = JSON.stringify(fields);
  const request = `${method} ${path} ${body}`;
  // `randomUUID` is missing from pages that are served over plain HTTP.
  if (pendingWrite?.request !== request)
    pendingWrite = { request, key: crypto.getRandomValues(new Uint32Array(4)).join('-') };
  const headers = { 'content-type': 'application/json', 'idempotency-key': pendingWrite.key };
  try {
    const answer = await (await open(path, { method, body, headers, signal: AbortSignal.timeout(TIMEOUT_MS) })).json();
    pendingWrite = undefined;
    changes.value++;
    return answer;
  } catch (error) {
    if (error instanceof Refusal) pendingWrite = undefined;
    throw error;
  }
}

export const sessionPath = (key: string): string => `/sessions/${encodeURIComponent(key)}`;
