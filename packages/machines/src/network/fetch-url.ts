import { fetch, type Response } from 'undici';
import { connectionProblem, dispatcherFor } from './connect.ts';
import { type NetworkOptions, NetworkPolicy } from './network-policy.ts';

/** More than a site needs, and few enough that a loop ends quickly. */
const MAX_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];

export interface FetchOptions {
  /** After decompression. The rest is not downloaded. */
  maxBytes: number;
  headers: Record<string, string>;
  /** It may throw, to keep the redirect from being followed. */
  onRedirect?(to: URL): void;
  signal: AbortSignal;
}

export interface Fetched {
  /** After redirects. */
  url: string;
  status: number;
  contentType: string | undefined;
  body: Buffer;
  isCut: boolean;
}

function parseUrl(text: string, base?: URL): URL {
  const url = URL.parse(text, base?.href);
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:')
    throw new Error('Only http:// and https:// URLs can be fetched.');
  if (url.username || url.password) throw new Error('A URL cannot hold a user name or a password.');
  return url;
}

async function readBody({ body }: Response, maxBytes: number): Promise<{ body: Buffer; isCut: boolean }> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body ?? []) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > maxBytes) break;
  }
  return { body: Buffer.concat(chunks, Math.min(bytes, maxBytes)), isCut: bytes > maxBytes };
}

async function fetchOnce(policy: NetworkPolicy, url: URL, { maxBytes, headers, signal }: FetchOptions) {
  const dispatcher = dispatcherFor(await policy.route(url));
  try {
    const response = await fetch(url, { dispatcher, headers, signal, redirect: 'manual' });
    const { status } = response;
    const location = REDIRECTS.includes(status) && response.headers.get('location');
    // Header values are read as Latin-1, and servers send UTF-8.
    if (location) return Buffer.from(location, 'latin1').toString();
    const contentType = response.headers.get('content-type') ?? undefined;
    return { url: url.href, status, contentType, ...(await readBody(response, maxBytes)) };
  } catch (cause) {
    signal.throwIfAborted();
    throw new Error(`${url.host} could not be reached: ${connectionProblem(cause)}`, { cause });
  } finally {
    void dispatcher.destroy();
  }
}

/** A GET request that only reaches allowed hosts, at every redirect. */
export async function fetchUrl(network: NetworkOptions, address: string, options: FetchOptions): Promise<Fetched> {
  const policy = new NetworkPolicy(network);
  let url = parseUrl(address);
  let answer = await fetchOnce(policy, url, options);
  for (let redirects = 0; typeof answer === 'string'; redirects++) {
    if (redirects === MAX_REDIRECTS) throw new Error(`It redirects more than ${MAX_REDIRECTS} times.`);
    try {
      url = parseUrl(answer, url);
      options.onRedirect?.(url);
      answer = await fetchOnce(policy, url, options);
    } catch (cause) {
      options.signal.throwIfAborted();
      throw new Error(`A redirect could not be followed. ${(cause as Error).message}`, { cause });
    }
  }
  return answer;
}
