import { on, once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Http } from './http.ts';

const JSON_TYPE = { 'content-type': 'application/json' };

/** A spawn that the server is working on. `probed` lets its time run out, and answers the probe that follows. */
async function slowSpawn() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const requests = on(server, 'request');
  const next = async () => (await requests.next()).value;
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => {
    vi.useRealTimers();
    server.close().closeAllConnections();
  });
  const answer = new Http(`http://127.0.0.1:${server.address().port}`, 'token', 0).request('POST', '/v1/spawns');
  const [, held] = await next();
  async function probed(status) {
    vi.advanceTimersByTime(45_000);
    const [{ url }, response] = await next();
    expect(url).toBe('/readyz');
    response.writeHead(status, JSON_TYPE).end();
  }
  return { answer, held, probed };
}

test('a change that takes minutes is waited for while Brood is ready', async () => {
  const { answer, held, probed } = await slowSpawn();

  for (let round = 0; round < 5; round++) await probed(200);
  held.writeHead(202, JSON_TYPE).end('{"status":"accepted"}');

  expect(await answer).toEqual({ status: 'accepted' });
});

test('it is given up once Brood is not', async () => {
  const { answer, probed } = await slowSpawn();

  await probed(503);

  await expect(answer).rejects.toMatchObject({ code: 'unreachable', message: expect.stringContaining('no answer') });
});
