import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startNode } from '../cli/processes.ts';
import { startWorldWithProducer } from '../cli/producer.ts';
import { tool } from '../support/model.ts';
import { startWorld } from '../support/world.ts';

async function example(name, { folder, api, producerUrl }, ...args) {
  const env = producerUrl ? { BROOD_REDIS_URL: producerUrl } : { BROOD_URL: api.url, BROOD_TOKEN: api.token };
  const file = join(import.meta.dirname, '../../examples', name);
  const { code, stdout, stderr } = await startNode([file, ...args], { cwd: folder, env });
  expect(code, stderr).toBe(0);
  return stdout.trim().split('\n');
}

/** Makes each step's reply in turn, and then finishes. */
const inSteps =
  (...steps) =>
  (call) =>
    call.reply(steps[call.step]?.(call) ?? 'Finished');

test("tickets are triaged with only the producer's rights", async () => {
  const world = await startWorldWithProducer();
  const verdict = ({ task }) => ({ priority: task.includes('Checkout') ? 'urgent' : 'low', reason: 'as it says' });
  world.model.on(
    'Triage',
    inSteps((call) => tool('structured_output', verdict(call))),
  );

  expect((await example('triage-tickets.ts', world)).sort()).toEqual([
    '#4711 urgent: as it says',
    '#4712 low: as it says',
  ]);
  expect(world.model.calls()[0].toolNames).toEqual(['structured_output']);
});

test('one producer serves two customers, who share a key and a file name and nothing else', async () => {
  const world = await startWorldWithProducer();
  world.model.on(
    'Save this',
    inSteps(({ task }) => tool('write', { path: 'notes.md', content: task.split(': ')[1] })),
  );
  world.model.on(
    'Read notes.md',
    inSteps(
      () => tool('read', { path: 'notes.md' }),
      ({ toolResults: [notes] }) => /ship (\w+)/.exec(notes)[1],
    ),
  );

  expect((await example('serve-customers.ts', world)).sort()).toEqual(['acme: anvils', 'globex: lasers']);
});

test('each reviewer commits on its own branch, and the checkout is untouched', async () => {
  const config = { agents: { defaults: { sandbox: { mode: 'off' } } } };
  const world = await startWorld({ config, files: { 'app.txt': 'draft' } });
  const identity = ['-c', 'user.name=Test', '-c', 'user.email=test@localhost'];
  const git = (...args) => execFileSync('git', [...identity, ...args], { cwd: world.workspace, encoding: 'utf8' });
  for (const args of [
    ['init', '-q'],
    ['add', '.'],
    ['commit', '-qm', 'Draft'],
  ])
    git(...args);
  world.model.on(
    'Review',
    inSteps(
      ({ task }) => tool('write', { path: 'app.txt', content: /for (\w+)/.exec(task)[1] }),
      () => tool('exec', { command: `git ${identity.join(' ')} commit -qam Fix` }),
    ),
  );

  const concerns = ['correctness', 'security', 'readability'];
  expect(await example('review-in-worktrees.ts', world)).toEqual(
    concerns.map((concern) => `brood/review-${concern} (files changed: 1) Finished`),
  );
  expect(concerns.map((concern) => git('show', `brood/review-${concern}:app.txt`))).toEqual(concerns);
  expect(git('status', '--porcelain')).toBe('');
});

test('the plan is made from the files that were rated risky', async () => {
  const world = await startWorld({ files: { 'calm.txt': '1', 'wild.txt': '5' } });
  world.model.on(
    'Rate',
    inSteps(
      ({ task }) => tool('read', { path: /"(.*)"/.exec(task)[1] }),
      ({ toolResults: [risk] }) => tool('structured_output', { risk, reason: 'it says so' }),
    ),
  );
  world.model.on(
    'Plan',
    inSteps(({ task }) => tool('structured_output', { steps: task.match(/\w+\.txt/g) })),
  );

  expect(await example('map-reduce.ts', world, 'calm.txt', 'wild.txt')).toEqual(['- wild.txt']);
});
