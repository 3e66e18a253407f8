import { Brood, MapError, RefusedError, RunError } from 'brood/client';
import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { freePort } from '../support/redis.ts';
import { ADMIN_TOKEN, prepareWorld, startWorld } from '../support/world.ts';
import { startWorldWithProducer } from './producer.ts';

function client(options) {
  const brood = new Brood(options);
  onTestFinished(() => brood.close());
  return brood;
}

const WAYS = {
  HTTP: async () => {
    const world = await startWorld();
    return { ...world, options: { url: world.api.url, token: ADMIN_TOKEN } };
  },
  Redis: async () => {
    const world = await startWorldWithProducer();
    return { ...world, options: { redis: world.producerUrl } };
  },
};

describe.each(Object.keys(WAYS))('over %s', (way) => {
  test('a schema shapes the result, and one that does not fit is an error', async () => {
    const { model, options } = await WAYS[way]();
    const brood = client(options);
    model.on('Count', (call) => call.reply(call.step === 0 ? tool('structured_output', { n: 3 }) : 'Counted'));
    model.on('Ramble', (call) => call.reply('Words'));
    const outputSchema = z.object({ n: z.number(), unit: z.string().default('files') });

    expect((await brood.run({ task: 'Count', outputSchema })).structured).toEqual({ n: 3, unit: 'files' });
    await expect(brood.run({ task: 'Ramble', outputSchema })).rejects.toMatchObject({ code: 'schema_mismatch' });
    const even = outputSchema.refine(({ n }) => n % 2 === 0, 'must be even');
    await expect(brood.run({ task: 'Count', outputSchema: even })).rejects.toThrow('must be even');
  });

  test('a key gives another client the same run and result, and is refused for another task', async () => {
    const { model, options } = await WAYS[way]();
    model.on('Greet', (call) => call.reply('Hello'));
    const request = { task: 'Greet', idempotencyKey: 'заказ:42' };

    const { runId } = await client(options).run(request);

    expect(await client(options).run(request)).toMatchObject({ runId, result: 'Hello' });
    await expect(client(options).run({ ...request, task: 'Other' })).rejects.toMatchObject({
      code: 'idempotency_conflict',
    });
    expect(model.calls()).toHaveLength(1);
  });

  test('a failed run is retried through its handle, which keeps its schema, or by its id', async () => {
    const { model, options } = await WAYS[way]();
    const brood = client(options);
    const outputSchema = z.object({ n: z.number(), unit: z.string().default('files') });
    const handle = await brood.spawn({ task: 'Count', outputSchema });
    (await model.next('Count')).fail(400);
    await handle.wait();
    model.on('Count', (call) => call.reply('{"n": 3}'));

    const retry = await handle.retry();

    expect(await retry.result()).toMatchObject({ retryOf: handle.runId, structured: { n: 3, unit: 'files' } });
    expect(await (await brood.retry(handle.runId)).wait()).toMatchObject({ runId: retry.runId, status: 'done' });
    await expect(retry.retry()).rejects.toMatchObject({ code: 'not_retryable' });
  });

  test('a handle sees a pause, resumes the run and cancels it', async () => {
    const { model, options } = await WAYS[way]();
    const brood = client(options);
    const handle = await brood.spawn('Ask me');
    (await model.next('Ask me')).reply(yieldTurn({ waitFor: 'message' }));

    let last: unknown;
    let resumed = false;
    for await (const { run } of handle.events()) {
      last = run ?? last;
      if (run?.status !== 'waiting' || resumed) continue;
      resumed = true;
      expect(await handle.send('Go on')).toMatchObject({ runId: handle.runId, targetDisposition: 'resumed' });
      await model.next('Ask me');
      const { sessionKey, messageId } = await handle.send('Never mind');
      expect(await brood.withdraw(sessionKey, messageId)).toEqual({ messageId, withdrawn: true });
      await handle.cancel();
    }

    expect(last).toMatchObject({ status: 'cancelled' });
    const error = await handle.result().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(RunError);
    expect(error).toMatchObject({ code: 'cancelled', run: { runId: handle.runId } });
  });

  test('map keeps to its limit and its order, and a failure loses no other result', async () => {
    const { model, api, options } = await WAYS[way]();
    const progress = [];
    const mapping = client(options)
      .map(['a', 'b', 'c', 'd'], (name) => ({ task: `Item ${name}`, agentId: name === 'd' ? 'nobody' : 'main' }), {
        concurrency: 2,
        onProgress: ({ input, finished }) => progress.push([input, finished]),
      })
      .catch((error) => error);

    const [a, b] = [await model.next('Item a'), await model.next('Item b')];
    expect((await api.ok('GET', '/v1/runs')).runs).toHaveLength(2);
    b.reply('B');
    (await model.next('Item c')).reply('C');
    await expect.poll(() => progress).toHaveLength(3);
    a.reply('A');

    const error = await mapping;
    expect(error).toBeInstanceOf(MapError);
    expect(error.outcomes.map(({ value }) => value?.result)).toEqual(['A', 'B', 'C', undefined]);
    expect(error.cause).toBeInstanceOf(RefusedError);
    expect(progress).toEqual([
      ['b', 1],
      ['c', 2],
      ['d', 3],
      ['a', 4],
    ]);
  });
});

test('aborting a map cancels what it started, and starts no more', async () => {
  const { model, api, options } = await WAYS.HTTP();
  const stop = new AbortController();
  const mapping = client(options).map([1, 2], (n) => `Item ${n}`, { concurrency: 1, signal: stop.signal });
  await model.next('Item 1');

  stop.abort(new Error('enough'));

  await expect(mapping).rejects.toThrow('enough');
  expect((await api.ok('GET', '/v1/runs')).runs).toMatchObject([{ status: 'cancelled' }]);
});

test('a spawn, a wait and an event stream all ride out kill -9, and the stream repeats nothing', async () => {
  const { model, launch } = await prepareWorld();
  const first = await launch();
  const brood = client({ url: first.api.url, token: ADMIN_TOKEN });
  const handle = await brood.start('Delegate');
  const opening = await model.next('Delegate');
  const events = handle.events();
  await events.next();
  const rest = Array.fromAsync(events);
  const result = handle.result();
  opening.reply(spawn('Think'), yieldTurn());
  await model.next('Think');

  await first.kill();
  const meanwhile = brood.run('Think again');
  model.on('Think', (call) => call.reply('Thought'));
  model.on('Delegate', (call) => call.reply('Done'));
  await launch(undefined, { port: first.port });

  expect(await result).toMatchObject({ result: 'Done' });
  expect(await meanwhile).toMatchObject({ result: 'Thought' });
  const replies = (await rest).filter(({ message }) => message?.role === 'assistant');
  expect(replies.map(({ message }) => message.text)).toEqual(['', 'Thought', 'Done']);
  expect((await handle.tree()).map(({ task }) => task)).toEqual(['Delegate', 'Think']);
});

test("the events of a run end even if it is no longer its session's latest", async () => {
  const { model, options } = await WAYS.HTTP();
  model.on('', (call) => call.reply('Yes'));
  const brood = client(options);
  const handle = await brood.start('First');
  await handle.result();
  await (await brood.attach((await handle.send('Second')).runId)).result();

  const own = (await Array.fromAsync(handle.events())).filter(({ runId }) => runId === handle.runId);
  expect(own).toMatchObject([{ run: { status: 'done' } }]);
});

test('over Redis a result outlasts a crash of Redis, and its queue expires once read', async () => {
  const { model, server, redis, options } = await WAYS.Redis();
  model.on('Think', (call) => model.calls().length > 1 && call.reply('Thought'));
  const running = client(options).run('Think');
  await expect.poll(() => model.calls()).toHaveLength(1);

  await server.restart();
  model.calls()[0].reply('Thought');

  expect(await running).toMatchObject({ result: 'Thought' });
  const lifetimes = await Promise.all((await redis.keys('bull:brood-result-*')).map((key) => redis.pttl(key)));
  expect(lifetimes.length).toBeGreaterThan(0);
  expect(lifetimes).not.toContain(-1);
});

test('what cannot work is an error with a code', async () => {
  const { producerUrl, api } = await WAYS.Redis();
  const nowhere = `127.0.0.1:${await freePort()}`;
  const codeOf = (options) =>
    client({ retryForMs: 0, ...options })
      .run('Work')
      .catch(({ code }) => code);

  expect(await codeOf({ url: `http://${nowhere}`, token: 'x' })).toBe('unreachable');
  expect(await codeOf({ redis: `redis://${nowhere}` })).toBe('unreachable');
  expect(await codeOf({ url: api.url, token: 'wrong' })).toBe('unauthorized');
  expect(await codeOf({ redis: producerUrl.replace('@', 'wrong@'), retryForMs: 600_000 })).toBe('unauthorized');
  await expect(client({ redis: producerUrl }).start('Hello')).rejects.toMatchObject({ code: 'unsupported' });
});
