import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect, test } from 'vitest';
import { tool, yieldTurn } from '../support/model.ts';
import { parametersOf, startParent } from '../support/spawning.ts';
import { startWorld } from '../support/world.ts';

const SCORE = { type: 'object', properties: { score: { type: 'integer' } }, required: ['score'] };
const HUGE_SCORE = '{"score":1234567890123456789}';
const submit = (value) => tool('structured_output', value);

/** The run of a child that gives these replies, one a call. */
async function runWith(outputSchema, replies) {
  const { api, model } = await startWorld();
  model.on('Rate', (call) => call.reply(replies[call.step]));
  const run = await api.ended((await api.spawn('Rate', { outputSchema })).runId);
  expect(model.calls()).toHaveLength(replies.length);
  return { run, calls: model.calls() };
}

test("a model's child gets the tool, and its requester the value", async () => {
  const world = await startWorld();
  const parent = await startParent(world);
  const { call, task } = await parent.child({ outputSchema: JSON.stringify(SCORE) });
  expect(parametersOf(call, 'structured_output')).toEqual(SCORE);
  expect(call.system).toContain('structured_output');
  expect(parent.call.toolNames).not.toContain('structured_output');

  call.reply(submit({ score: 7 }));
  (await world.model.next(task)).reply('Rated');
  await parent.calls(yieldTurn());

  expect(parent.call.results).toMatchObject([{ status: 'done', structured: { score: 7 } }]);
});

test('the value reaches a queue, and agents_wait', async () => {
  const world = await startWorld();
  world.model.on('Rate', (call) => call.reply(call.step === 0 ? submit({ score: 7 }) : 'Rated'));
  const parent = await startParent(world);

  await (await world.producer()).add('spawn', { task: 'Rate', outputSchema: SCORE, deliverTo: { queue: 'scores' } });
  const { runId } = await parent.spawn({ task: 'Rate', outputSchema: SCORE, collect: true });

  const [{ completed }] = await parent.calls(tool('agents_wait', { ids: [runId] }));
  for (const result of [completed[0], await world.consumer('scores').until()])
    expect(result.structured).toEqual({ score: 7 });
});

test.each([
  ['corrected once', [submit({ score: 'high' }), submit({ score: 7 }), 'Rated']],
  ['corrected after broken JSON', [submit('{"score":'), submit({ score: 7 }), 'Rated']],
  ['submitted on a reminder', ['About seven', submit({ score: 7 }), 'Rated']],
  ['written as the answer', ['{"score": 7}']],
  ['submitted first of two', [submit({ score: 7 }), submit({ score: 1 }), 'Rated']],
])('a result %s is structured', async (_, replies) => {
  const { run } = await runWith(SCORE, replies);
  expect([run.status, run.structured, run.schemaError]).toEqual(['done', { score: 7 }, undefined]);
});

test.each([
  ['wrong twice', [submit({}), submit({ score: 'high' }), submit({ score: 7 }), 'High'], 'High', 'must be integer'],
  ['with an integer that would be rounded', [submit(HUGE_SCORE), ' '], HUGE_SCORE, '1234567890123456789 is too large'],
  ['wrong, and then unsaid', [submit({ score: 0.5 }), ' '], '{"score":0.5}', 'must be integer'],
  ['never submitted', ['Seven', 'Seven, I said'], 'Seven, I said', 'was not called'],
])('a result %s is raw text with a schemaError', async (_, replies, result, error) => {
  const { run } = await runWith(SCORE, replies);
  expect(run).toMatchObject({ status: 'done', result, schemaError: expect.stringContaining(error) });
  expect(run).not.toHaveProperty('structured');
});

test.each([
  ['a list', { type: 'array', items: { $ref: '#/$defs/n' }, $defs: { n: { type: 'number' } } }, [1, 2]],
  ['null', { type: ['string', 'null'] }, null],
  ['a union', { anyOf: [SCORE, { type: 'string' }] }, { score: 7 }],
  ['a union that has a result', { ...SCORE, properties: { result: {} }, oneOf: [SCORE] }, { score: 7 }],
  ['a recursive list', { type: 'array', items: { $ref: '#' } }, [[], [[]]]],
])('%s is asked for inside an object, and comes out bare', async (_, schema, value) => {
  const { run, calls } = await runWith(schema, [submit({ result: value }), 'Rated']);

  const offered = parametersOf(calls[0], 'structured_output');
  expect(['type', 'properties', 'required', '$defs']).toEqual(expect.arrayContaining(Object.keys(offered)));
  expect(new Ajv2020({ strict: false }).validate(offered, { result: value })).toBe(true);
  expect(run.structured).toEqual(value);
});

test('patterns and large bounds are shown as words, which any provider loads, and still enforced', async () => {
  const properties = { pattern: { type: 'array', items: { type: 'string', pattern: '\\d+', maxLength: 1e6 } } };

  const { run, calls } = await runWith({ type: 'object', properties }, [
    submit({ pattern: ['none'] }),
    submit({ pattern: ['42'] }),
    'Rated',
  ]);

  expect(parametersOf(calls[0], 'structured_output').properties.pattern.items).toEqual({
    type: 'string',
    description: '(pattern: \\d+) (maxLength: 1000000)',
  });
  expect(calls[1].toolResults[0].error).toContain('result/pattern/0 must match pattern');
  expect(run.structured).toEqual({ pattern: ['42'] });
});

test('a pattern that backtracks without end is given up on', async () => {
  const { run } = await runWith({ type: 'string', pattern: '^(a+)+$' }, [
    submit({ result: `${'a'.repeat(60)}!` }),
    'No',
  ]);
  expect(run.schemaError).toContain('too long');
});
