// What both databases must do to find, count, expire and copy runs.
import { openHistory } from '@brood/history';
import { EMPTY_LEDGER, emptyBatch, NO_AMOUNTS, runMatcher } from '@brood/shared';
import { expect, onTestFinished, test } from 'vitest';
import { idOf } from '../bench/made-up-history.ts';

const START = Date.UTC(2027, 0, 1);
const USAGE = { inputTokens: 10, outputTokens: 1, cachedInputTokens: 0, totalTokens: 11, usd: 0.1 };

/** Seven share a millisecond, and some hundreds a tick. */
const runOf = (number, progress = {}) => ({
  id: idOf(number),
  version: 1,
  spec: {
    sessionKey: `agent:main:${number % 5}`,
    agentId: 'main',
    ancestors: ['agent:main:main'],
    task: `Task n${number} ${number % 3 ? '' : 'fizz'} ${number % 5 ? '' : '季度报告'}`,
    createdAt: START + Math.floor(number / 7) * 3,
    requester: { kind: 'outside', metadata: { group: { tags: [number % 4, "a\0'"] } } },
    authority: { principal: { id: number % 2 ? 'odd' : 'even' } },
    accounts: [{ id: idOf(number - (number % 10)) }],
  },
  state: { status: 'done', endedAt: START + 10_000 + number },
  progress: { usage: USAGE, model: 'local/one', answer: number % 7 ? 'Done' : 'Buzz', ...progress },
  delivery: { status: 'delivered' },
});

const batchOf = (runs, fields = {}) => ({
  ...emptyBatch(),
  runs: runs.map((run) => ({ run, timeline: [] })),
  ...fields,
});
const newestFirst = (a, b) => b.spec.createdAt - a.spec.createdAt || (a.id < b.id ? 1 : -1);

async function idsOf({ reader }, search) {
  const found = [];
  for (let page = [{}]; page.length > 0; found.push(...page))
    page = await reader.runs(search, { before: found.at(-1), limit: 97 });
  return found.map(({ id }) => id);
}

/** `emptyLocation` resolves to where a new, empty database is. */
export function testSearch(emptyLocation, runCount) {
  async function open() {
    const database = await openHistory(await emptyLocation());
    onTestFinished(() => database.close());
    return database;
  }

  test('a search gives what a test of each run gives, in whatever order and how often they were written', async () => {
    const database = await open();
    const epoch = await database.beginEpoch();
    const runs = Array.from({ length: runCount }, (_, number) => runOf(number));
    const isLate = (_, number) => number % 11 === 0;
    await database.write(epoch, batchOf(runs.filter((run, number) => !isLate(run, number))), 0);
    runs[3] = runOf(3, { answer: 'Buzz' });
    runs[21] = runOf(21, { answer: 'Changed' });
    await database.write(epoch, batchOf([...runs.filter(isLate), runs[3], runs[21]], { deletedRuns: [idOf(42)] }), 0);
    runs.splice(42, 1);

    for (const search of [
      { q: 'task' },
      { q: 'fizz buzz' },
      { q: '报告', principalId: 'odd', since: START + 50, until: START + 251 },
      { q: 'n7' },
      {
        metadata: [
          ['group.tags', '2'],
          ['group.tags', "a\0'"],
        ],
        sessionKey: 'agent:main:1',
        model: 'local/one',
      },
      { principalId: 'even', since: START + 99, until: START + 102 },
    ]) {
      const { hasFields, hasContent = () => true } = runMatcher(search);
      const expected = runs.filter((run) => hasFields(run) && hasContent(run)).sort(newestFirst);
      expect(expected.length).toBeGreaterThan(0);
      expect(await idsOf(database, search)).toEqual(expected.map(({ id }) => id));
    }
    for (const q of ['*', "'; --", 'fizz NOT buzz', 'n42']) expect(await idsOf(database, { q })).toEqual([]);
  });

  test('usage is added once and outlives the runs, and a dump holds all that is left', async () => {
    const database = await open();
    const epoch = await database.beginEpoch();
    const key = { principal: 'odd', agent: 'main', model: 'local/one' };
    const rows = ['2027-01-01', '2027-01-02'].map((day) => ({ ...key, day, ...NO_AMOUNTS, runs: 2, nanoUsd: 5e9 }));
    const ledgers = new Map([0, 10].map((number) => [idOf(number), EMPTY_LEDGER]));
    // One of the earlier release, which Redis has not counted.
    const runs = [runOf(0, { model: undefined }), runOf(10), runOf(11)];
    for (let repeat = 0; repeat < 2; repeat++)
      await database.write(epoch, batchOf(runs, { usage: { epoch, rows }, ledgers }), 0);
    expect(await database.expireRuns(runs[2].state.endedAt)).toBe(false);

    const copy = await open();
    const parts = [];
    expect([await database.isEmpty(), await copy.isEmpty()]).toEqual([false, true]);
    await database.dump(
      async () => {},
      async (dumped) => {
        await database.write(epoch, batchOf([runOf(12)]), 0);
        parts.push(...(await Array.fromAsync(dumped)));
      },
    );
    await copy.load(ReadableStream.from(JSON.parse(JSON.stringify(parts))));

    const { reader } = copy;
    const sums = async (query) => (await reader.usage({ groupBy: [], ...query })).sums;
    expect(await idsOf(copy, { q: 'task' })).toEqual([idOf(11)]);
    expect(await reader.ended('agent:main:main', 0, 5)).toMatchObject([{ id: idOf(11) }]);
    expect([await reader.ledger(idOf(0)), await reader.ledger(idOf(10))]).toEqual([undefined, EMPTY_LEDGER]);
    expect(await sums({})).toMatchObject([{ runs: 5, inputTokens: 10, nanoUsd: 10.1e9 }]);
    expect(await sums({ principal: 'even', groupBy: ['model'] })).toMatchObject([{ model: 'unknown', runs: 1 }]);
    expect(await sums({ firstDay: '2027-01-02', groupBy: ['principal'] })).toMatchObject([
      { principal: 'odd', runs: 2 },
    ]);
    expect(await sums({ agent: 'none' })).toEqual([]);
  });
}
