// What both databases must do.
import { openHistory } from '@brood/history';
import { EMPTY_LEDGER, emptyBatch, NO_USAGE } from '@brood/shared';
import { expect, onTestFinished, test } from 'vitest';

const idOf = (number) => `00000000-0000-4000-8000-${String(number).padStart(12, '0')}`;
const ODD_TEXT = `a\0'"; 漢\ud800${'é'.repeat(3000)}`;

const runOf = (number, spec = {}, rest = {}) => ({
  id: idOf(number),
  version: 3,
  spec: {
    sessionKey: `agent:main:subagent:${number}`,
    agentId: 'main',
    ancestors: ['agent:main:main'],
    task: 'Task',
    // Some share a millisecond.
    createdAt: 1_800_000_000_000 + Math.floor(number / 3),
    requester: { kind: 'outside' },
    authority: { principal: { id: number % 2 ? 'odd' : 'even' } },
    accounts: [],
    ...spec,
  },
  state: { status: 'done', endedAt: 1_800_000_001_000 + number },
  progress: { usage: NO_USAGE },
  delivery: { status: 'delivered' },
  ...rest,
});

const batchOf = (fields) => ({ ...emptyBatch(), ...fields });
const runsBatch = (runs) => batchOf({ runs: runs.map((run) => ({ run, timeline: [] })) });

/** `emptyLocation` resolves to where a new, empty database is. */
export function testDatabase(emptyLocation) {
  async function open(location) {
    const database = await openHistory(location);
    onTestFinished(() => database.close());
    return database;
  }

  test('processes that start together share one schema, and only the latest epoch may write', async () => {
    const location = await emptyLocation();
    const [first, second, third] = await Promise.all([open(location), open(location), open(location)]);
    expect([second.id, third.id]).toEqual([first.id, first.id]);
    const [early, late] = [await first.beginEpoch(), await second.beginEpoch()];

    expect(await second.write(late, runsBatch([runOf(1, {}, { version: 4 })]), 0)).toBe(true);
    expect(await first.write(early, runsBatch([runOf(1), runOf(2)]), 0)).toBe(false);

    expect(await third.reader.run(idOf(1))).toMatchObject({ version: 4 });
    expect(await third.reader.run(idOf(2))).toBeUndefined();
  });

  test('records come back as they went in, whatever their text, and go when they are deleted or expire', async () => {
    const { reader, write, beginEpoch } = await open(await emptyLocation());
    const epoch = await beginEpoch();
    const key = `agent:${'k'.repeat(8000)}`;
    const spec = {
      sessionKey: key,
      task: ODD_TEXT.repeat(2),
      requester: { kind: 'outside', idempotencyKey: ODD_TEXT },
    };
    const moved = {
      run: runOf(1, spec, { progress: { usage: NO_USAGE, model: 'local/one', answer: ODD_TEXT.repeat(2) } }),
      timeline: ['a', 'b'],
    };
    const record = {
      key,
      past: [],
      kind: 'root',
      agentId: 'main',
      principalId: 'odd',
      group: ODD_TEXT,
      createdAt: 1,
      updatedAt: 2,
    };
    const session = { session: record, length: 3, counters: { 'total:a': 1 } };
    const lines = ['a', 'b', ODD_TEXT].map((text) => JSON.stringify({ text }));
    const owner = { transcriptId: 'transcript', principalId: 'odd' };
    const batch = batchOf({
      runs: [moved],
      sessions: [session],
      ledgers: new Map([['tree', { ...EMPTY_LEDGER, spawns: 2 }]]),
      entries: [{ ...owner, from: 0, lines }],
      files: [{ ...owner, name: 'diff', data: 'patch' }],
      answers: [{ key: ODD_TEXT, json: '{"value":1}', expiresAt: 100 }],
    });
    await write(epoch, batch, 0);
    await write(epoch, batch, 0);

    expect(await reader.wholeRun(idOf(1))).toEqual(moved);
    expect(await reader.run(idOf(1))).toMatchObject({ spec: { taskIsCut: true }, progress: moved.run.progress });
    expect((await reader.summary(idOf(1))).progress.answer).toBeUndefined();
    expect(await reader.runs({ sessionKey: key }, { limit: 5 })).toHaveLength(1);
    expect(await reader.session(key)).toEqual(session);
    expect(await reader.session(`${key}x`)).toBeUndefined();
    expect(await reader.sessions({ group: ODD_TEXT, kind: 'listed' }, { limit: 5 })).toEqual([
      { id: key, createdAt: 1 },
    ]);
    expect(await reader.ledger('tree')).toMatchObject({ spawns: 2 });
    expect(await reader.entries('transcript', 1, 3)).toEqual(lines.slice(1));
    expect(await reader.file('transcript', 'diff')).toBe('patch');
    const sizes = [reader.fileBytes(owner.principalId, 1), reader.fileBytes(owner.principalId, 9)];
    expect(await Promise.all([...sizes, reader.fileBytes('another', 1)])).toEqual([5, 9, 0]);
    expect([await reader.answer(ODD_TEXT, 99), await reader.answer(ODD_TEXT, 100)]).toEqual([{ value: 1 }, undefined]);

    await write(epoch, batchOf({ deletedSessions: [key], deletedTranscripts: ['transcript'] }), 100);
    const left = [reader.session(key), reader.file('transcript', 'diff'), reader.answer(ODD_TEXT, 0)];
    expect(await Promise.all(left)).toEqual([undefined, undefined, undefined]);
    expect(await reader.entries('transcript', 0, 3)).toEqual([]);
  });

  test('lists are paged newest first, with no gaps or doubles', async () => {
    const { reader, write, beginEpoch } = await open(await emptyLocation());
    const runs = Array.from({ length: 1200 }, (_, number) => runOf(number));
    await write(await beginEpoch(), runsBatch(runs), 0);

    const listed = [];
    for (let page = [{}]; page.length > 0; listed.push(...page))
      page = await reader.runs({ principalId: 'odd' }, { before: listed.at(-1), limit: 101 });

    expect(listed.map(({ id }) => id)).toEqual(runs.flatMap(({ id }, number) => (number % 2 ? id : [])).reverse());
    const ended = await reader.ended('agent:main:main', runs[1198].state.endedAt, 5);
    expect(ended.map(({ id }) => id)).toEqual([idOf(1199), idOf(1198)]);
    expect(await reader.endedBetween(0, runs[3].state.endedAt, 20)).toEqual({
      outcomes: [{ status: 'done', count: 3 }],
      sampleIds: expect.arrayContaining([0, 1, 2].map(idOf)),
    });
  });
}
