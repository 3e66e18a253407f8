import { expect, test } from 'vitest';
import { Batches } from './batches.ts';

test('a call never joins a batch that has begun, and outlives its failure', async () => {
  const batches = new Batches();
  const [begun, held] = [Promise.withResolvers(), Promise.withResolvers()];
  const first = batches.join('repo', 'a', () => {
    begun.resolve();
    return held.promise;
  });
  await begun.promise;
  const echo = async (items) => items.join('');
  const later = ['b', 'c'].map((item) => batches.join('repo', item, echo));

  expect(await batches.join('other', 'd', echo)).toBe('d');
  held.reject(new Error('failed'));

  await expect(first).rejects.toThrow('failed');
  expect(await Promise.all(later)).toEqual(['bc', 'bc']);
});
