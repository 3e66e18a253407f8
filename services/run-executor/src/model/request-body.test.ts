import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { callModel } from './call-model.ts';
import { requestTo, serve } from './testing/servers.ts';

/** One for each SDK that is given only part of a conversation, and for each way in which it is prepared. */
const MODELS = [
  ['test', 'openai-completions', 'qwen3'],
  ['test', 'openai-completions', 'kimi-k2'],
  ['test', 'openai-completions', 'devstral'],
  ['openai', 'openai-completions', 'gpt-5.6'],
  ['openai', 'openai-responses', 'gpt-5.5'],
  ['openai', 'openai-responses', 'gpt-5.6'],
  ['azure', 'azure-openai-responses', 'deployment'],
  ['anthropic', 'anthropic-messages', 'claude-sonnet-4-6'],
  ['google', 'google-generative-ai', 'gemini-3.5-flash'],
  ['google', 'google-generative-ai', 'gemma-3-27b-it'],
  ['google-vertex', 'google-vertex', 'gemini-3.5-flash'],
  ['amazon-bedrock', 'bedrock-converse-stream', 'us.anthropic.claude-sonnet-4-6'],
  ['xai', 'openai-responses', 'grok-4'],
  ['mistral', 'openai-completions', 'mistral-large-latest'],
  ['groq', 'openai-completions', 'qwen3-32b'],
  ['ollama', 'ollama', 'qwen3'],
];

const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.tuple(fc.constantFrom('é', '世', '"},{"', '\\ $& '), fc.nat(3000)).map(([some, times]) => some.repeat(times)),
);
const sometimes = fc.nat(5).map((n) => n === 0);

const step = fc.record({
  thought: fc.option(text),
  isSigned: fc.boolean(),
  said: text,
  // Some servers give the same ids in every reply.
  calls: fc.array(fc.record({ id: fc.constantFrom('a', 'b', 'c', 'call00003'), text, isError: sometimes }), {
    maxLength: 2,
  }),
  isForeign: sometimes,
  userText: fc.option(text, { freq: 2 }),
  opensFork: sometimes,
  keepsLong: fc.boolean(),
  change: fc.constantFrom('none', 'none', 'none', 'none', 'retry', 'steer', 'limit', 'compact'),
});

function messagesOf({ thought, isSigned, said, calls, isForeign, userText, opensFork }, ref, place) {
  const signature = `signed ${place}`;
  const providerData = isSigned
    ? {
        anthropic: { signature },
        google: { thoughtSignature: signature },
      }
    : undefined;
  const ofThought = isSigned && { openai: { itemId: signature, reasoningEncryptedContent: signature } };
  const parts = [
    ...(thought === null ? [] : [{ type: 'thinking', text: thought, providerData: { ...providerData, ...ofThought } }]),
    { type: 'text', text: said },
    ...calls.map(({ id, text }) => ({ type: 'tool-call', id, name: 'read', arguments: text, providerData })),
  ];
  const results = calls.map(({ id, text, isError }) => ({ callId: id, name: 'read', text, isError }));
  return [
    { role: 'assistant', model: isForeign ? 'other/model' : ref, parts },
    { role: 'tool', results },
    ...(userText === null ? [] : [{ role: 'user', text: userText, opensFork: opensFork || undefined }]),
  ];
}

test.each(MODELS)(
  '%s, %s, %s: a request that goes on from the last is the same as one written afresh',
  async (id, api, name) => {
    const { model, received } = await serve((response, { url }) =>
      response.writeHead(url.endsWith('show') ? 200 : 503).end(),
    );
    const served = model(api, name, { id, region: 'us-east-1' });

    async function sent(request) {
      await expect(callModel(requestTo(served, request))).rejects.toMatchObject({ status: 503 });
      const { raw, headers } = received.at(-1);
      return { raw, headers };
    }

    await fc.assert(
      fc.asyncProperty(fc.array(step, { minLength: 8, maxLength: 8 }), async (steps) => {
        const { signal } = new AbortController();
        let messages = [{ role: 'user', text: 'Begin.' }];
        for (const [place, { change, keepsLong, ...step }] of steps.entries()) {
          if (change === 'steer') messages = [...messages, { role: 'user', text: 'Also this.' }];
          else if (change !== 'retry') messages = [...messages, ...messagesOf(step, served.ref, place)];
          if (change === 'compact') messages = messages.with(1, { role: 'user', text: 'A summary.' }).toSpliced(2, 1);
          const cache = { key: 'key', keepsLong: async () => keepsLong };
          const request = { messages, cache, maxOutputTokens: change === 'limit' ? 500 : 8000 };
          expect(await sent({ ...request, signal })).toEqual(await sent(request));
        }
      }),
      { seed: 3, numRuns: 2, endOnFailure: true },
    );
  },
);
