import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { decide, pending } from '../support/approvals.ts';
import { spawn, yieldTurn } from '../support/model.ts';
import { heard } from '../support/steering.ts';
import { startWorld } from '../support/world.ts';
import { HARNESS_IDS } from './install.ts';
import { realHarness } from './support.ts';

/** A model that each harness offers: as a spawn names it, and as its provider is then asked for it. */
const MODELS = {
  opencode: ['scripted/large', /^large$/],
  claude: ['anthropic/haiku', /haiku/],
  codex: ['openai/gpt-6.2-sol', /^gpt-6.2-sol$/],
  gemini: ['google/gemini-3.8-flash', /flash/],
};

function processesAt(home) {
  return readdirSync('/proc').filter((pid) => {
    try {
      return readFileSync(`/proc/${pid}/environ`, 'utf8').includes(home);
    } catch {
      return false;
    }
  });
}

/** A Brood whose workspace is the harness's project. */
async function setUp(id, script, permissionMode) {
  const real = await realHarness(id, script);
  const acp = { allowedAgents: [id], permissionMode, streamIntervalSeconds: 0.1, agents: { [id]: real.settings } };
  const defaults = { workspace: real.project, sandbox: { mode: 'off' } };
  const world = await startWorld({ config: { acp, agents: { defaults } } });
  onTestFinished(() => vi.waitFor(() => expect(processesAt(real.home)).toEqual([]), 10_000));
  const start = (task, fields) => world.api.spawn(task, { runtime: 'acp', ...fields });
  const run = async (task, fields) => world.api.ended((await start(task, fields)).runId);
  return { ...real, ...world, start, run };
}

describe.for(HARNESS_IDS)('%s', (id) => {
  test('edits a file as a child when all is approved, and its parent hears of its progress', async () => {
    const heardOfIt = Promise.withResolvers();
    const world = await setUp(
      id,
      ({ toolResults }) =>
        toolResults.length > 0
          ? heardOfIt.promise.then(() => 'That is done.')
          : { content: 'I will write it.', toolCalls: [world.write('greeting.txt', 'hello')] },
      'approve-all',
    );
    world.model.on('Lead', (call) => {
      if (call.step === 0) return call.reply(spawn('Greet.', { runtime: 'acp', streamTo: 'parent' }), yieldTurn());
      if (/"progress":".*edit: /.test(heard(call))) heardOfIt.resolve();
      const ended = call.results.find(({ status }) => status);
      call.reply(ended ? `It says: ${ended.result ?? ended.error}` : yieldTurn());
    });

    const { runId } = await world.api.start('Lead');

    await heardOfIt.promise;
    expect(await world.api.ended(runId)).toMatchObject({ status: 'done', result: 'It says: That is done.' });
    expect(readFileSync(join(world.project, 'greeting.txt'), 'utf8').trim()).toBe('hello');
  });

  test('edits nothing by default, and takes only a model that it offers', async () => {
    const { run, write, project, calls } = await setUp(id, ({ said, toolResults }) =>
      said.includes('Greet.') && toolResults.length === 0 ? { toolCalls: [write('greeting.txt', 'hello')] } : 'Hello.',
    );
    const [model, asked] = MODELS[id];

    const { result, partialResult } = await run('Greet.', { model: 'acme/unknown' });
    expect(result ?? partialResult).toMatch(/\[Model .* skipped.*\[Permission was refused.*edit: /s);
    expect(existsSync(join(project, 'greeting.txt'))).toBe(false);
    expect((await run('Say hello.', { model })).result).toBe('Hello.');
    expect(calls.map((call) => call.model)).toContainEqual(expect.stringMatching(asked));
  });

  test('asks a person before it edits, and shows what it would write', async () => {
    const { api, start, write, project } = await setUp(id, ({ toolResults: { length } }) =>
      length < 2 ? { toolCalls: [write(`${length}.txt`, `text-${length}`)] } : 'Done.',
    );
    const { runId } = await start('Write.', { attended: true });

    for (const [index, decision] of ['allow', 'deny'].entries()) {
      const [asked] = await pending(api);
      expect(asked).toMatchObject({ kind: 'harness', tool: 'edit' });
      expect(asked.args.details).toMatch(new RegExp(`${index}\\.txt.*^\\+text-${index}`, 'ms'));
      expect(existsSync(join(project, `${index}.txt`))).toBe(false);
      await decide(api, asked, { decision });
    }

    const { result, partialResult } = await api.ended(runId);
    expect(result ?? partialResult).toContain('A person denied it.');
    expect(['0.txt', '1.txt'].map((name) => existsSync(join(project, name)))).toEqual([true, false]);
  });

  test('is resumed, cancelled and resumed again, without its history as its answer', async () => {
    const [thinking, over] = [Promise.withResolvers(), Promise.withResolvers()];
    const { api, start, run, calls, home } = await setUp(id, async ({ said }) => {
      if (said.includes('Which bird')) return 'A heron.';
      if (!said.includes('Think it over')) return 'Noted.';
      thinking.resolve();
      await over.promise;
      return 'Too late.';
    });
    onTestFinished(over.resolve);

    const { result, resumeSessionId } = await run('Remember the heron.');
    expect(result).toBe('Noted.');
    const { runId } = await start('Think it over.', { resumeSessionId });
    await thinking.promise;
    await api.cancel(runId);
    expect(await api.ended(runId)).toMatchObject({ status: 'cancelled', resumeSessionId });
    await expect.poll(() => processesAt(home)).toEqual([]);

    expect(await run('Which bird was it?', { resumeSessionId })).toMatchObject({ result: 'A heron.', resumeSessionId });
    expect(calls.map(({ said }) => said)).toContainEqual(expect.stringMatching(/Remember the heron.*Which bird/s));
  });
});

test('opencode is refused a sub-agent by default, whose questions would never reach us', async () => {
  const task = { name: 'task', arguments: { description: 'Edit', prompt: 'Edit it.', subagent_type: 'general' } };
  const { run } = await setUp('opencode', ({ toolResults }) =>
    toolResults.length > 0 ? 'No.' : { toolCalls: [task] },
  );
  expect((await run('Delegate this.')).result).toContain('Permission was refused');
});
