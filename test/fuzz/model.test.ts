import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { SESSION_TOOLS } from '@brood/shared';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { listening } from '../support/outside.ts';
import { anything, damaged, jsonText, mostly, nearly, number, oneOf, sample, TIMEOUT, text, toJson } from './fuzz.ts';
import { startTarget } from './target.ts';

const FILE = { type: 'object', properties: { path: { type: 'string' }, limit: { type: 'integer' } } };
/** A child that pauses, or waits for long, is rightly unfinished. */
const UNHURRIED = { waitFor: oneOf(undefined), timeoutSeconds: oneOf(0, 1, -1), model: oneOf('local/other') };

const called = fc.oneof(
  ...[...Object.entries(SESSION_TOOLS), ['read', { parameters: FILE }], ['ls', { parameters: FILE }]].map(
    ([name, tool]) =>
      fc.record({ name: mostly(oneOf(name), text), arguments: jsonText(nearly(tool.parameters, UNHURRIED)) }),
  ),
);
const toolCalls = fc
  .array(fc.record({ id: fc.oneof(text, oneOf('same')), function: called }), { minLength: 1, maxLength: 3 })
  .map((calls) => calls.map((call, index) => ({ index, type: 'function', ...call })));
const usage = fc.record({
  prompt_tokens: number,
  completion_tokens: number,
  prompt_tokens_details: fc.option(fc.record({ cached_tokens: number })),
});
const frameOf = (delta, finish_reason, usage) => toJson({ choices: [{ index: 0, delta, finish_reason }], usage });
const streamOf = (frames) => [...frames, '[DONE]'].map((frame) => `data: ${frame}\n\n`).join('');

const words = fc.record({ content: text, reasoning_content: text }, { requiredKeys: [] }).map(frameOf);
const stream = fc
  .tuple(
    fc.array(mostly(words, fc.oneof(jsonText(anything), anything.map(frameOf)), 20), { maxLength: 3 }),
    mostly(toolCalls, oneOf(undefined), 3),
    mostly(oneOf('stop', 'tool_calls'), fc.oneof(oneOf('length', 'content_filter', null), text)),
    mostly(oneOf(undefined), usage, 1),
  )
  .map(([said, tool_calls, finish, used]) => streamOf([...said, frameOf({ tool_calls }), frameOf({}, finish, used)]));

/** Answers the first call of the task "Case N" with the Nth stream, and any other call well. */
async function serve(streams) {
  const unsent = new Map(streams.entries());
  const server = createServer(async (request, response) => {
    const { messages } = await json(request).catch(() => ({}));
    const place = Number(/Case (\d+)/.exec(JSON.stringify(messages))?.[1]);
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(unsent.get(place) ?? streamOf([frameOf({ content: 'Fine' }, 'stop')]));
    unsent.delete(place);
  });
  return `http://${await listening(server)}/v1`;
}

test('a run ends, with usage that can be added up, whatever its model sends', TIMEOUT, async () => {
  const streams = await sample(60, mostly(stream, damaged(stream)));
  const models = ['scripted', 'other'].map((id) => ({ id, contextWindow: 200_000, cost: { input: 3, output: 15 } }));
  const { api, isWell } = await startTarget({
    models: { providers: { local: { baseUrl: await serve(streams), models } } },
  });

  const runs = [];
  for (const place of streams.keys()) runs.push(await (place % 2 ? api.spawn : api.start)(`Case ${place}`));

  await isWell();
  const faults = [];
  for (const [place, { runId }] of runs.entries()) {
    const { sessionKey, usage, error } = await api.run(runId);
    const { inputTokens, outputTokens, cachedInputTokens, totalTokens, usd = 0 } = usage;
    const counts = [inputTokens, outputTokens, cachedInputTokens, totalTokens];
    const addsUp = counts.every((count) => Number.isSafeInteger(count) && count >= 0) && usd !== null && usd >= 0;
    const seen = toJson([error, await api.history(sessionKey)]);
    const ownFault = /.{0,80}(internal_error|inside Brood|Cannot (read|convert)|is not a function|ERR ).{0,80}/.exec(
      seen,
    );
    if (!addsUp || ownFault) faults.push(toJson([place, usage, error?.slice(0, 200), ownFault?.[0]]));
  }
  expect(faults).toEqual([]);
});
