/**
 * Remembers what was found under a key until the event loop's next turn, so that work which starts together looks once.
 * What it gives is as old as it would be for whoever came first.
 */
export function briefMemory<Value>(): (key: string, find: () => Value) => Value {
  const found = new Map<string, Value>();
  return (key, find) => {
    if (!found.has(key)) {
      if (found.size === 0) setImmediate(() => found.clear());
      found.set(key, find());
    }
    return found.get(key) as Value;
  };
}
