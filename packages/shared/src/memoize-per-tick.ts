/**
 * Memoizes a lookup by key until the event loop's next turn, so that work which starts together shares one lookup.
 * The value is no staler than it is for the first caller.
 */
export function memoizePerTick<Value>(): (key: string, find: () => Value) => Value {
  const found = new Map<string, Value>();
  return (key, find) => {
    if (!found.has(key)) {
      if (found.size === 0) setImmediate(() => found.clear());
      found.set(key, find());
    }
    return found.get(key) as Value;
  };
}
