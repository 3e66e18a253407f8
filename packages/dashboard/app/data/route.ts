import { signal } from '@preact/signals';
import { signIn } from './api.ts';

export interface Route {
  page: string;
  id: string;
  query: URLSearchParams;
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function readAddress(): Route {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (token) {
    history.replaceState(null, '', '#/');
    signIn(decode(token));
  }
  const [, page = '', id = '', query] = /^#\/([^/?]*)\/?([^?]*)\??(.*)/.exec(location.hash) ?? [];
  return { page, id: decode(id), query: new URLSearchParams(query) };
}

export const route = signal(readAddress());
addEventListener('hashchange', () => {
  route.value = readAddress();
});

/** Changes the page before the next key is handled. The browser reports a new address only later. */
export function goTo(link: string): void {
  location.assign(link);
  route.value = readAddress();
}

export type Query = Record<string, string | number | null | undefined>;

export function withQuery(path: string, query: Query): string {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return pairs.length > 0 ? `${path}?${new URLSearchParams(pairs)}` : path;
}

export const sessionLink = (key: string, run?: string): string =>
  withQuery(`#/sessions/${encodeURIComponent(key)}`, { run });

export const runsLink = (filters: Query): string => withQuery('#/runs', filters);
