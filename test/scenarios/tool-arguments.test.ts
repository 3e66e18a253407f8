import { readdir } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { tool } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

test('a call with a parameter that its tool lacks is not made, and the model is told the right ones', async () => {
  const { api, model, workspace } = await startWorld({ files: { 'a.txt': 'alpha', 'build/b.txt': 'beta' } });
  const calls = [
    tool('exec', { command: 'rm *.txt', cwd: 'build' }),
    tool('read', { file_path: 'a.txt' }),
    tool('read', { path: 'a.txt', offset: 0, encoding: null }),
  ];
  model.on('Work', (call) => (call.step === 0 ? call.reply(...calls) : call.reply('Done')));

  await api.ended((await api.spawn('Work')).runId);

  const refusal = (pattern) => ({ status: 'error', code: 'invalid_arguments', error: expect.stringMatching(pattern) });
  expect(model.calls().at(-1).toolResults).toEqual([
    refusal(/unknown key "cwd".*command \(required\), workdir/),
    refusal(/unknown key "file_path".*path \(required\), offset, limit/),
    'alpha',
  ]);
  expect(await readdir(workspace)).toContain('a.txt');
});

test('a model that calls subagents to start one is pointed to sessions_spawn', async () => {
  const { api, model } = await startWorld();
  model.on('Work', (call) => call.reply(call.step === 0 ? tool('subagents', { runId: 'reader-1' }) : 'Done'));

  await api.ended((await api.start('Work')).runId);

  expect(model.calls().at(-1).toolResults).toMatchObject([
    { total: 0, note: expect.stringContaining('sessions_spawn') },
  ]);
});
