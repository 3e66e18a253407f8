// A BullMQ worker sleeps until a marker appears, and then fetches a job. On a Redis that syncs each write, every round
// trip in that is felt.
import { createRedisBackendFactory, RedisQueueBackend } from 'bullmq';

/** For queues without delayed jobs. `onWoken` is called as a worker that was asleep goes to fetch its job. */
export function promptBackend(onWoken?: () => void) {
  class Backend extends RedisQueueBackend {
    override async waitForJob(seconds: number) {
      const marker = await super.waitForJob(seconds);
      if (marker) onWoken?.();
      return marker;
    }

    /**
     * Fetching sets the marker again, for other workers. If none was asleep, it would wake this one for nothing, and
     * this one goes on fetching until the queue is empty anyway.
     */
    override async moveToActive(token: string, name?: string) {
      const fetch = () => super.moveToActive(token, name);
      const [next, cleared] = await Promise.all([
        fetch(),
        this.client.then((redis) => redis.del(this.toKey('marker'))),
      ]);
      const [job] = next;
      // Without a job, the marker was that of one which came between the two.
      return cleared && !job ? fetch() : next;
    }
  }
  return createRedisBackendFactory({ Backend });
}
