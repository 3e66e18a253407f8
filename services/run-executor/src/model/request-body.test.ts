import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { callModel } from './call-model.ts';
import { APIS, requestTo, serveMock } from './testing/servers.ts';

const text = fc
  .tuple(fc.string({ unit: 'binary', minLength: 1 }), fc.nat(400))
  .map(([some, times]) => `"\\${some}`.repeat(times));

const steps = await fc.sample(fc.tuple(text, text), { seed: 3, numRuns: 12 });

test.each(APIS)(
  '%s: a request that is written over the last has the bytes of one that is written afresh',
  async (api) => {
    const { model, received } = await serveMock({ response: { content: 'Done' } });
    const served = model(api);
    const { signal } = new AbortController();
    let messages = [{ role: 'user', text: 'Begin. '.repeat(2000) }];
    for (const [step, [said, result]] of steps.entries()) {
      const isError = step % 5 === 0;
      const call = { type: 'tool-call', id: `call${step}`, name: 'read', arguments: JSON.stringify({ path: said }) };
      messages.push(
        { role: 'assistant', model: served.ref, parts: [{ type: 'text', text: said }, call] },
        { role: 'tool', results: [{ callId: call.id, name: 'read', text: result, isError }] },
      );
      // As a compaction does, and a budget that is nearly spent.
      if (step === 8) messages = [messages[0], ...messages.slice(-6)];
      const request = { messages, maxOutputTokens: step === 5 ? 500 : 8000 };

      await callModel(requestTo(served, { ...request, signal }));
      await callModel(requestTo(served, request));
      const [over, afresh] = received.slice(-2).map(({ raw }) => raw);
      expect(over).toBe(afresh);
      for (const sent of isError ? [said] : [said, result]) expect(over).toContain(JSON.stringify(sent).slice(1, -1));
    }
  },
);
