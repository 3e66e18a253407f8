const WINDOW_MS = 30_000;

/**
 * Says whether a failure is worth a line of log: the first of its topic in each half minute is. For those it gives how
 * many were left out since the last, so that the log still shows how many failures there are.
 */
export function logLimiter(): (topic: string, now: number) => { omitted: number } | undefined {
  let [current, previous] = [new Map<string, number>(), new Map<string, number>()];
  let since = Number.NEGATIVE_INFINITY;
  return (topic, now) => {
    if (now - since >= WINDOW_MS) [previous, current, since] = [current, new Map(), now];
    const omitted = (current.get(topic) ?? -1) + 1;
    current.set(topic, omitted);
    return omitted === 0 ? { omitted: previous.get(topic) ?? 0 } : undefined;
  };
}
