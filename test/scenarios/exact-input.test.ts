import { Brood } from 'brood/client';
import { expect, onTestFinished, test } from 'vitest';
import { startWorld } from '../support/world.ts';

const LARGE_ID = '1234567890123456789';
const refusal = { code: 'invalid_request', error: expect.stringMatching(/^metadata\.id: .*as a string/) };
const post = async ({ url, token }, path, body) =>
  (
    await fetch(`${url}${path}`, {
      method: 'POST',
      headers: {
        authorization: `Bearer ${token}`,
        'content-type': 'application/json',
        accept: 'application/json, text/event-stream',
      },
      body,
    })
  ).text();

test('a number in metadata that would change is refused on every way in', async () => {
  const { api, producer, consumer } = await startWorld();
  const metadata = { id: JSON.rawJSON(LARGE_ID) };
  const [{ add }, out] = [await producer(), consumer('out')];
  const client = new Brood({ url: api.url, token: api.token });
  onTestFinished(() => client.close());

  expect(JSON.parse(await post(api, '/v1/spawns', JSON.stringify({ task: 'Work', metadata })))).toMatchObject(refusal);
  expect(
    JSON.parse(await post(api, '/v1/sessions', `\uFEFF${JSON.stringify({ message: 'Hi', metadata })}`)),
  ).toMatchObject(refusal);
  expect(await add('spawn', { task: 'Work', metadata, deliverTo: { queue: 'out' } })).toMatchObject(refusal);
  expect(await out.until({ type: 'refused' })).not.toHaveProperty('metadata');
  for (const id of [Number(LARGE_ID), BigInt(LARGE_ID), Number.NaN]) {
    await expect(client.spawn({ task: 'Work', metadata: { id } })).rejects.toThrow(/^metadata.*as a string/);
  }
  // The tools take no metadata at all.
  const params = { name: 'sessions_spawn', arguments: { task: 'Work', metadata } };
  const answer = await post(api, '/mcp', JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params }));
  expect(answer).toMatch(/metadata.*"isError":true/);

  expect((await api.ok('GET', '/v1/runs')).runs).toEqual([]);
});

test('a body that is not UTF-8 is refused', async () => {
  const { api } = await startWorld();
  expect(await post(api, '/v1/spawns', Buffer.from('{"task":"café"}', 'latin1'))).toContain('must be UTF-8');
});

test('a key that is given twice is refused on every way in, so that no deny list is lost', async () => {
  const { api, producer, consumer, redis } = await startWorld();
  const body = '{"task":"Work","tools":{"deny":["exec"]},"deliverTo":{"queue":"out"},"metadata":7,"tools":{}}';
  const twice = { code: 'invalid_request', error: expect.stringContaining('"tools" is given twice') };

  expect(JSON.parse(await post(api, '/v1/spawns', body))).toMatchObject(twice);
  const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"sessions_spawn","arguments":${body}}}`;
  expect(JSON.parse(await post(api, '/mcp', call))).toMatchObject(twice);
  expect(await post(api, '/v1/spawns', '{"metadata":{"名":1,"名":2}}')).toContain('名');
  // BullMQ for Node writes the JSON itself, but a producer in another language may not.
  const { queue } = await producer();
  const job = await queue.add('spawn', {}, { delay: 3600_000 });
  await redis.hset(queue.toKey(job.id), 'data', body);
  await job.promote();
  expect(await consumer('out').until({ type: 'refused' })).toMatchObject({ ...twice, metadata: 7 });

  expect((await api.ok('GET', '/v1/runs')).runs).toEqual([]);
});
