import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { CredentialFilter, withoutCredentials } from './redaction.ts';

const env = { API_KEY: 'key-0001-key', LONGER_TOKEN: 'key-0001-key-and-more', PASSWORD: 'say "ke" twice' };

test('text is held back only while it may be the start of a credential', () => {
  const filter = new CredentialFilter({ env: { API_KEY: 'key-0001', REGION: 'somewhere-far' } });

  const shown = ['Use ke', 'y-00', '01 somewhere-far, or a ke', 'ttle, or a k'].map((piece) => filter.add(piece));

  expect([...shown, filter.end()]).toEqual(['Use ', '', '[redacted] somewhere-far, or a ', 'kettle, or a ', 'k']);
});

test('however a text is divided, its pieces are redacted as the whole would be', () => {
  const words = fc.array(fc.constantFrom(...Object.values(env), JSON.stringify(env), 'key-', '0001', '-and-more', ' '));
  const sizes = fc.array(fc.integer({ min: 1, max: 15 }), { minLength: 1 });
  const property = fc.property(words, sizes, (parts, lengths) => {
    const text = parts.join('');
    const filter = new CredentialFilter({ env });
    let shown = '';
    for (let at = 0, piece = 0; at < text.length; piece++) {
      const end = at + lengths[piece % lengths.length];
      shown += filter.add(text.slice(at, end));
      at = end;
    }
    expect(shown + filter.end()).toBe(withoutCredentials(text, { env }));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
