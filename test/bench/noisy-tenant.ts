// The neighbour in tenants.ts. It has a process of its own, so that sending does not hold up the stopwatch.
import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { Pool } from 'undici';
import { repeat } from './measure.ts';

const { url, token, redisUrl, path, task, bytes = 0, count = Infinity, atOnce } = JSON.parse(process.argv[2]);
process.on('disconnect', () => process.exit());

if (path) {
  const pool = new Pool(url);
  const headers = { authorization: `Bearer ${token}` };
  const body = Buffer.from(
    JSON.stringify({ [path === '/v1/spawns' ? 'task' : 'message']: task.padEnd(bytes, ' word') }),
  );
  await repeat(count, atOnce, async () => {
    const response = await pool.request({ method: 'POST', path, headers, body });
    const text = await response.body.text();
    if (response.statusCode >= 300) throw new Error(text);
  });
} else {
  const queue = new Queue('brood-spawn', { connection: new Redis(redisUrl) });
  const jobs = Array(500).fill({ name: 'spawn', data: { task } });
  await repeat(count / jobs.length, 1, () => queue.addBulk(jobs));
}
