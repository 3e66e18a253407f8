import type { Http } from './http.ts';

/** Every page of a list. */
export async function* readPages<Page>(
  http: Http,
  path: `/${string}`,
  filters: Record<string, string | number | undefined> = {},
  signal?: AbortSignal,
): AsyncGenerator<Page> {
  let cursor: string | undefined;
  do {
    const page: { nextCursor?: string } = await http.request('GET', path, {
      query: { ...filters, cursor },
      signal,
    });
    yield page as Page;
    cursor = page.nextCursor;
  } while (cursor);
}
