/** Gathers what is pushed during one turn of the event loop, and hands it to `flush` together. */
export function coalesce<T>(flush: (items: T[]) => void): (item: T) => void {
  let items: T[] = [];
  const drain = () => {
    const gathered = items;
    items = [];
    flush(gathered);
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
