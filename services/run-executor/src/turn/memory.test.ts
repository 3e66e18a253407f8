import { MAX_REQUEST_MEDIA_BYTES } from '@brood/shared';
import { expect, test } from 'vitest';
import { TurnMemory } from './memory.ts';

test('a turn counts its images at their size in a request, up to what one request holds', async () => {
  const memory = new TurnMemory(() => {});
  const claim = { bytes: 0 };
  const message = { role: 'user', text: '', media: [{ bytes: 900_000 }] };
  await memory.hold(claim, async () => {
    memory.hasRoomFor(claim, [message]);
    expect(memory.bytes / 1e6).toBeCloseTo(1.2);
    memory.hasRoomFor(claim, Array(100).fill(message));
    expect(memory.bytes / MAX_REQUEST_MEDIA_BYTES).toBeCloseTo(4 / 3);
  });
});
