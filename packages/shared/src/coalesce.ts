import { inChunks } from './chunks.ts';

/** Gathers what is pushed during one turn of the event loop, and hands it to `flush`, up to `max` at a time. */
export function coalesce<T>(flush: (items: T[]) => void, max = Infinity): (item: T) => void {
  let items: T[] = [];
  const drain = () => {
    const gathered = items;
    items = [];
    for (const chunk of inChunks(gathered, max)) flush(chunk);
  };
  return (item) => {
    if (items.push(item) === 1) setImmediate(drain);
  };
}

/** The two ends of a promise that someone else will settle. */
export interface Pending<T> {
  resolve(value: T): void;
  reject(error: unknown): void;
}
