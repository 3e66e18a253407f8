import { expect, test } from 'vitest';
import { finish, runOf } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

const LOWEST = 2 ** 21 - 1;

/** Answers the calls one at a time, and gives their tasks in order. */
async function answerNext({ model }, count) {
  const tasks = [];
  while (tasks.length < count) {
    const call = await model.next();
    tasks.push(call.task);
    call.reply('Done');
  }
  return tasks;
}

test.each([
  ['an executor', { executor: { slots: 1 } }],
  ["a principal's lane", { principals: { maxConcurrent: 1 } }],
])('unstarted runs get a place in %s by priority, then in order of arrival', async (_, config) => {
  const world = await startWorld({ config });
  await world.api.spawn('Holder');
  const holder = await world.model.next('Holder');
  const backlog = { f: LOWEST, g: LOWEST, e: LOWEST - 1, c: 1, a: undefined, d: 1, b: 0 };
  for (const [task, priority] of Object.entries(backlog)) await world.api.spawn(task, { priority });

  holder.reply('Done');

  expect((await answerNext(world, 7)).join('')).toBe('abcdefg');
});

test('within one priority, a newcomer stands beside the head of a backlog', async () => {
  const world = await startWorld({ config: { executor: { slots: 1 } } });
  const guest = await world.as('guest');
  for (let n = 0; n < 7; n++) await world.api.spawn('Backlog', { priority: 9 });
  await answerNext(world, 3);
  const holder = await world.model.next();
  for (let n = 0; n < 2; n++) await guest.spawn('Newcomer', { priority: 9 });

  holder.reply('Done');

  for (let round = 0; round < 2; round++) expect((await answerNext(world, 2)).sort()).toEqual(['Backlog', 'Newcomer']);
});

test('children, messages to them and the run that takes over their results inherit it', async () => {
  const world = await startWorld();
  const { api, model } = world;
  const root = await api.start('Lead', { priority: 7 });
  (await model.next('Lead')).reply(spawn('Ann', { label: 'ann' }), spawn('Bob'), yieldTurn({ until: 'any' }));
  await finish(world, 'Ann');
  (await model.next('Lead')).reply(tool('sessions_send', { label: 'ann', message: 'More' }));
  (await model.next('Lead')).fail(400);
  await api.ended(root.runId);

  await finish(world, 'Bob');

  for (const task of ['Lead', 'Ann', 'More', '']) expect(await runOf(api, task)).toMatchObject({ priority: 7 });
});

test("a queue job's own priority is the default, and is no part of its idempotency", async () => {
  const { api, producer } = await startWorld();
  const { add, queue } = await producer();
  const priorityOf = async (receipt) => (await api.run((await receipt).runId)).priority;

  const first = await add('spawn', { task: 'A' }, { priority: 5, jobId: 'a' });
  await queue.remove('a');

  expect(await priorityOf(first)).toBe(5);
  expect(await add('spawn', { task: 'A' }, { priority: 6, jobId: 'a' })).toEqual(first);
  expect(await priorityOf(add('spawn', { task: 'B', priority: 2 }, { priority: 5 }))).toBe(2);
  const message = { sessionKey: first.childSessionKey, message: 'C', queueMode: 'followup' };
  expect(await priorityOf(add('send', message, { priority: 3 }))).toBe(3);
  for (const priority of [-1, 1.5, LOWEST + 1])
    expect((await add('spawn', { task: 'D', priority })).error).toMatch(/^priority: /);
});
