// Replies recorded from live providers. The recordings are not ours, so they lie outside the repository.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { textOf, toolCallsOf, vendorOf } from '@brood/shared';
import { describe, expect, test } from 'vitest';
import { callModel } from '../../services/run-executor/src/model/call-model.ts';
import { requestTo, serve } from '../../services/run-executor/src/model/testing/servers.ts';

const folder = process.env.BROOD_RECORDED_STREAMS;
const lines = folder ? readFileSync(join(folder, 'streams.jsonl'), 'utf8').trim().split('\n') : [];
const recordings = lines.map((line) => JSON.parse(line));

const ways = {
  "with its vendor's client": ({ api, host }) => vendorOf({ id: 'test', api, baseUrl: `https://${host}` }) ?? 'test',
  'behind a gateway': () => 'test',
};

describe.skipIf(!folder).each(Object.keys(ways))('%s', (way) => {
  test.each(recordings)('$name', async (recording) => {
    const { model } = await serve((response) => response.end(recording.stream));
    const calling = callModel(requestTo(model(recording.api, recording.model, { id: ways[way](recording) })));

    if (recording.stream.includes('"tool_use_failed"')) {
      expect((await calling).malformedCall).toContain('did not match schema');
    } else if (recording.error) {
      const { message } = await calling.then(
        () => expect.unreachable(),
        (error) => error,
      );
      expect(recording.stream).toContain(`"message":${JSON.stringify(message)}`);
    } else {
      const { parts, truncated, malformedCall } = await calling;
      expect([textOf(parts), toolCallsOf(parts).map(({ name }) => name)]).toEqual([recording.text, recording.calls]);
      expect([truncated, malformedCall]).toEqual([false, undefined]);
    }
  });
});
