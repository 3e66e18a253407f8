import { once } from 'node:events';
import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import express from 'express';
import { expect, onTestFinished, test } from 'vitest';
import { ResponseBufferLimit } from './response-buffer-limit.ts';

/** More than the kernel's buffers take. */
const BODY_BYTES = 16_000_000;

test('past its bound, the response that has been stalled longest is closed, and the others arrive whole', async () => {
  const bufferLimit = new ResponseBufferLimit(2.5 * BODY_BYTES);
  const body = Buffer.alloc(BODY_BYTES, 'x');
  const server = express()
    .use((_, response) => bufferLimit.trackRemainder(response.send(body)))
    .set('etag', false)
    .listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');

  const stalled = [];
  while (stalled.length < 3)
    stalled.push((await once(get(`http://127.0.0.1:${server.address().port}`), 'response'))[0]);

  const lengths = stalled.map((response) =>
    text(response).then(
      ({ length }) => length,
      ({ code }) => code,
    ),
  );
  expect(await Promise.all(lengths)).toEqual(['ECONNRESET', BODY_BYTES, BODY_BYTES]);
  await expect.poll(() => bufferLimit.bytes).toBe(0);
});
