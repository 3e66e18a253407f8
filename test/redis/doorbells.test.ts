import { Queue, Worker } from 'bullmq';
import { expect, onTestFinished, test } from 'vitest';
import { promptBackend } from '../../packages/store/src/prompt-backend.ts';
import { prepareWorld } from '../support/world.ts';

/** Longer than a test lasts, so a worker that goes to sleep on a job never finds it by itself. */
const NEVER_SECONDS = 3600;

async function prepareQueue() {
  const { redis: connection } = await prepareWorld();
  const queue = new Queue('bell', { connection });
  const heard = [];
  const work = () => {
    const backend = promptBackend(() => heard.push('woken'));
    const worker = new Worker(
      'bell',
      async ({ name }) => heard.push(name),
      { connection, drainDelay: NEVER_SECONDS },
      backend,
    );
    onTestFinished(() => worker.close(true));
  };
  const asleep = () => expect.poll(() => connection.info('clients')).toContain('blocked_clients:1');
  return { connection, queue, heard, work, asleep };
}

test('a worker is woken once for each job', async () => {
  const { queue, heard, work, asleep } = await prepareQueue();
  work();
  for (const name of ['first', 'second']) {
    await asleep();
    await queue.add(name, {});
    await expect.poll(() => heard).toContain(name);
  }
  await asleep();
  expect(heard).toEqual(['woken', 'first', 'woken', 'second']);
});

test('a job that comes between an empty fetch and the clearing of the marker is not slept on', async () => {
  const { connection, queue, heard, work } = await prepareQueue();
  const del = connection.del.bind(connection);
  connection.del = async (key) => {
    connection.del = del;
    await connection.ping();
    await queue.add('between', {});
    return del(key);
  };
  work();
  await expect.poll(() => heard).toContain('between');
});
