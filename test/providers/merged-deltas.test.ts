// Joining a stream's deltas must never change its reply.
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { callModel } from '../../services/run-executor/src/model/call-model.ts';
import { DeltaMerger } from '../../services/run-executor/src/model/delta-merger.ts';
import {
  APIS,
  chatChunk,
  events,
  requestTo,
  serve,
  serveMock,
} from '../../services/run-executor/src/model/testing/servers.ts';
import { recordings, vendorAt } from './recordings.ts';

const AWKWARD = 'Grüße, 世界 🙂 "content":"x" \\ \\u12 $1 $& \n\ndata: } \u2028 end. ';
const countEvents = (stream) => stream.match(/^data:/gm).length;

function merged(stream) {
  const merger = new DeltaMerger();
  return merger.add(Buffer.from(stream).toString('latin1')) + merger.end();
}

async function expectSameReply(stream, modelFrom, numRuns) {
  let chunks = [];
  const { model } = await serve(async (response) => {
    for (const chunk of chunks) {
      response.write(chunk);
      await nextTurn();
    }
    response.end();
  });
  const served = modelFrom(model);
  async function replyTo(written, releases = []) {
    chunks = written;
    let [shown, held] = ['', 0];
    const onText = (text) => (shown += text);
    const onHeld = (release) => releases[held++] && release();
    const reply = await callModel(requestTo(served, { onText, onHeld })).catch(({ message, kind }) => ({
      message,
      kind,
    }));
    // The SDK makes up the ids that a server leaves out.
    for (const part of reply.parts ?? []) if (part.id && !stream.includes(part.id)) part.id = 'made up';
    return { ...reply, shown };
  }

  // A comment between each two events leaves no two deltas next to each other.
  const apart = stream.replace(/\n\r?\n(?=\w)/g, '$&:\n\n');
  expect(countEvents(merged(apart))).toBe(countEvents(stream));
  const expected = await replyTo([apart]);

  const bytes = Buffer.from(stream);
  const cuts = fc.array(fc.noBias(fc.nat(bytes.length)), { maxLength: 30, size: 'max' });
  await fc.assert(
    fc.asyncProperty(cuts, fc.array(fc.boolean()), async (places, releases) => {
      const ends = [...places.toSorted((a, b) => a - b), bytes.length];
      const pieces = ends.map((end, place) => bytes.subarray(ends[place - 1] ?? 0, end));
      expect(await replyTo(pieces, releases)).toEqual(expected);
    }),
    { seed: 7, numRuns },
  );
  return expected;
}

test.each(APIS)('%s: text, thinking and tool arguments are each joined', async (api) => {
  const text = AWKWARD.repeat(8);
  const toolCalls = ['a', 'b'].map((path) => ({ name: 'read', arguments: JSON.stringify({ path: path + text }) }));
  for (const response of [{ content: text, reasoning: text }, { toolCalls }]) {
    let stream = '';
    const mock = await serveMock({ response }, (body, outgoing) => {
      stream = body;
      outgoing.end(body);
    });
    await callModel(requestTo(mock.model(api)));
    expect(countEvents(merged(stream))).toBeLessThan(20);

    const { parts } = await expectSameReply(stream, (model) => model(api), 5);
    const said = parts.map((part) => part.text ?? JSON.parse(part.arguments).path).filter(Boolean);
    expect(said).toEqual(response.toolCalls ? [`a${text}`, `b${text}`] : [text, text]);
  }
});

const argumentsOf = (index, text, more = {}) =>
  chatChunk({ tool_calls: [{ index, function: { arguments: text }, ...more }] });
const opening = (index) => chatChunk({ tool_calls: [{ index, id: `c${index}`, function: { name: 'read' } }] });
const stop = chatChunk({}, 'stop');

test.each(
  Object.entries({
    'calls that take turns': events(
      ...[0, 1].map(opening),
      ...['{"path"', ':"a', '"}'].flatMap((text) => [argumentsOf(0, text), argumentsOf(1, text)]),
      stop,
    ),
    'text and thinking in one event': events(
      ...['a', 'a', 'b'].map((text) => chatChunk({ content: text, reasoning: text })),
      stop,
    ),
    'thinking under two names': events(
      ...['a', 'a', 'b'].map((text) => chatChunk({ reasoning: text, reasoning_content: text })),
      stop,
    ),
    'a token count in every event': events(
      ...[1, 2, 3].map((n) => ({ ...chatChunk({ content: 'a' }), usage: { prompt_tokens: 9, completion_tokens: n } })),
      stop,
    ),
    'an escape that is cut in two': events(...['a', '@', '34'].map((content) => chatChunk({ content })), stop).replace(
      '@',
      '\\u12',
    ),
    'half a surrogate pair in each of two events': events(
      ...['\ud83d', '\ude42'].map((content) => chatChunk({ content })),
      stop,
    ),
    'a stream that ends in an event': events(...['a', 'b', 'c'].map((content) => chatChunk({ content }))).slice(0, -9),
    'a very long event': events(...['a', 'b'.repeat(200_000), 'c', 'd'].map((content) => chatChunk({ content })), stop),
  }),
)('%s', async (_, stream) => {
  await expectSameReply(stream, (model) => model('openai-completions'), 5);
});

describe.skipIf(recordings.length === 0)('recorded from live providers', () => {
  test.each(recordings)('$name', async (recording) => {
    const { api, stream } = recording;
    await expectSameReply(stream, (model) => model(api, recording.model, { id: vendorAt(recording) }), 8);
  });

  test('most of their events are joined', () => {
    const total = (map) => recordings.reduce((sum, { stream }) => sum + countEvents(map(stream)), 0);
    expect(total(merged)).toBeLessThan(total(String) / 3);
  });
});

test('text that is held reaches whoever asks, and outlasts a broken connection', async () => {
  const responses = [];
  const { model } = await serve((response) => {
    if (responses.push(response) === 1) return response.end(events(chatChunk({ content: 'a' }), stop));
    response.write(events(chatChunk({ content: 'one ' }), chatChunk({ content: 'two ' })));
  });
  const served = model('openai-completions');
  await callModel(requestTo(served));

  let [shown, accepted] = ['', false];
  let held = Promise.withResolvers();
  const calling = callModel(
    requestTo(served, {
      onText: (text) => (shown += text),
      onHeld: (release) => held.resolve(release),
      onAccepted: () => (accepted = true),
    }),
  );
  const release = await held.promise;
  expect([shown, accepted]).toEqual(['', true]);
  await release();
  expect(shown).toBe('one two ');

  held = Promise.withResolvers();
  responses[1].write(events(chatChunk({ content: 'three' })));
  await held.promise;
  responses[1].destroy();
  await expect(calling).rejects.toMatchObject({ kind: 'transient', mayHaveBilled: true });
  expect(shown).toBe('one two three');
});
