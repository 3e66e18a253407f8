interface Batch<Item, Result> {
  items: Item[];
  started: boolean;
  result: Promise<Result>;
}

/**
 * Lets calls that come together share one run of git, since starting a process costs more than most of them do.
 * One batch runs at a time for each key, and what comes meanwhile forms the next. So no call gets a result that was
 * read before it asked.
 */
export class Batches<Item, Result> {
  readonly #last = new Map<string, Batch<Item, Result>>();

  /** Calls with the same key must pass a `run` that does the same. */
  join(key: string, item: Item, run: (items: Item[]) => Promise<Result>): Promise<Result> {
    const last = this.#last.get(key);
    if (last && !last.started) {
      last.items.push(item);
      return last.result;
    }
    const start = async () => {
      batch.started = true;
      try {
        return await run(batch.items);
      } finally {
        if (this.#last.get(key) === batch) this.#last.delete(key);
      }
    };
    const before = last?.result ?? Promise.resolve();
    const batch: Batch<Item, Result> = { items: [item], started: false, result: before.then(start, start) };
    this.#last.set(key, batch);
    return batch.result;
  }
}
