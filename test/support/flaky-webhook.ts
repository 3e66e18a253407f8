import { createServer } from 'node:http';
import { listening } from './outside.ts';

const TIMERS = '{brood}:timers:completion-announcer';

/** A webhook, `hook`, that fails until it is told to `recover`. */
export async function flakyWebhook() {
  let status = 500;
  const server = createServer((_request, response) => response.writeHead(status).end());
  const hook = { url: `http://${await listening(server)}`, secret: `whsec_${btoa('s'.repeat(32))}` };
  return {
    config: { webhooks: { hook } },
    /** Also puts the next attempt far off, as after a long outage, so that only a retry can deliver. */
    async recover(redis) {
      for (let moved = 0; moved === 0; ) {
        const member = (await redis.zrange(TIMERS, 0, '-1')).find((name) => /^(deliver|probe) /.test(name));
        if (member) moved = await redis.zadd(TIMERS, 'XX', 'CH', Date.now() + 3600_000, member);
      }
      status = 200;
    },
  };
}
