export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

export function report(figures) {
  console.log(
    JSON.stringify(figures, (_, value) => (typeof value === 'number' ? Number(value.toPrecision(4)) : value)),
  );
}

export async function msOf(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

/** Calls `work` `count` times, `atOnce` at a time. */
export async function repeat(count, atOnce, work) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: atOnce }, worker));
}
