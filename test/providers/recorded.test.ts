import { textOf, toolCallsOf } from '@brood/shared';
import { describe, expect, test } from 'vitest';
import { callModel } from '../../services/run-executor/src/model/call-model.ts';
import { requestTo, serve } from '../../services/run-executor/src/model/testing/servers.ts';
import { recordings, vendorAt } from './recordings.ts';

const ways = {
  "with its vendor's client": vendorAt,
  'behind a gateway': () => 'test',
};

describe.skipIf(recordings.length === 0).each(Object.keys(ways))('%s', (way) => {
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
