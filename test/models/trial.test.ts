// Shows that the figures of `npm run test:models` can be trusted, on models whose behaviour is known.
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { spawn, startModel, tool, yieldTurn } from '../support/model.ts';
import { figuresOf } from './report.ts';
import { drawSamples } from './samples.ts';
import { servedBy } from './targets.ts';
import { runTrial } from './trial.ts';

const [samples] = drawSamples(join(import.meta.dirname, '../..'), 1, 2);

async function fanOut(answerFrom) {
  const model = await startModel();
  onTestFinished(model.stop);
  model.on('I need', (call) =>
    call.step === 0
      ? call.reply(...samples.map(({ path }) => spawn(`Read ${path}`)), yieldTurn())
      : call.reply(call.results.map(({ result }) => result).join('\n')),
  );
  model.on(/^Read /, (call) =>
    call.reply(call.step === 0 ? tool('read', { path: call.task.slice(5) }) : answerFrom(call.toolResults[0])),
  );
  const providers = { local: { api: 'openai-completions', baseUrl: model.url } };
  const trial = await runTrial(
    { model: 'local/scripted', providers },
    'fan-out',
    samples,
    new AbortController().signal,
  );
  return figuresOf('fan-out', [trial]);
}

test('a model that does the job gets full marks', async () => {
  expect(await fanOut((text) => `It is \`${text.split('\n')[0]}\``)).toMatchObject({
    'parent spawned a child for each file': '1/1',
    'parent yielded': '1/1',
    'parent answered rightly, having delegated': '1/1',
    'child read a file': '2/2',
    'child answered rightly': '2/2',
    'runs ended': '3 done',
  });
});

test('copying the whole file is not a right answer', async () => {
  expect(await fanOut((text) => text)).toMatchObject({
    'parent yielded': '1/1',
    'parent answered rightly': '0/1',
    'child answered rightly': '0/2',
  });
});

test('a model that the server lacks is refused by name', async () => {
  const model = await startModel();
  onTestFinished(model.stop);
  await expect(servedBy('ollama', model.url, 'qwen3')).rejects.toThrow(/--ollama-model: .*\(none\)/);
});
