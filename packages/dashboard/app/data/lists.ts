import { read } from './api.ts';
import { type Query, withQuery } from './route.ts';

/** The most that the API gives at once. */
const MAX_PAGE_SIZE = 1000;

export interface List<Item> {
  items: Item[];
  /** Present if there may be more. */
  nextCursor?: string;
}

interface ListBounds {
  wanted?: number;
  maxPages?: number;
}

/** Reads on until there are `wanted` items or the list ends, since a page of a filtered list can be short or empty. */
export async function readList<Item>(
  name: 'runs' | 'sessions',
  query: Query,
  { wanted = Number.POSITIVE_INFINITY, maxPages = Number.POSITIVE_INFINITY }: ListBounds = {},
): Promise<List<Item>> {
  const items: Item[] = [];
  for (let pages = 1, { cursor } = query; ; pages++) {
    const path = withQuery(`/${name}`, { ...query, cursor, limit: Math.min(wanted - items.length, MAX_PAGE_SIZE) });
    const page = await read<Record<typeof name, Item[]> & { nextCursor?: string }>(path);
    items.push(...page[name]);
    cursor = page.nextCursor;
    if (!cursor || items.length >= wanted || pages >= maxPages) return { items, nextCursor: page.nextCursor };
  }
}
