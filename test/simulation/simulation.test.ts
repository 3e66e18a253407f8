// Each simulation is a process of its own, since it takes over the timers.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';

const SEEDS = 1000;

function node(...args) {
  return new Promise((resolve) =>
    execFile(process.execPath, args, { cwd: import.meta.dirname }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, output: stdout + stderr }),
    ),
  );
}

const simulation = (...args) => node(join(import.meta.dirname, 'main.ts'), ...args);

test('random programs keep every guarantee under random faults', async () => {
  const { code, output } = await simulation('--seeds', String(SEEDS));
  expect(code, output).toBe(0);
  expect(output).toContain(`0 of ${SEEDS} seeds failed`);
  // A simulation in which nothing happens passes too.
  const expected = [
    ...['crash before a commit', 'crash after a commit', 'lost job', 'doubled request'].map((one) => `fault: ${one}`),
    ...['claim', 'record', 'mail', 'cap', 'answered'].map((one) => `commit refused: ${one}`),
    ...['done', 'timeout', 'ancestor_ended', 'budget_exceeded', 'session_reset'].map((one) => `outcome: ${one}`),
    ...['allowed', 'denied', 'answered', 'expired', 'withdrawn'].map((one) => `approval ${one}`),
    ...[
      'refusal: already_decided',
      ...['brought back: run', 'brought back: session', 'batch refused'],
      'message steered',
      'message resumed',
      'wait for calls',
      'wait for start',
      'refusal: max_children',
      'warning of a cap',
      'run at depth 5',
    ],
  ];
  for (const event of expected) expect(output).toContain(event);
});

test('a seed gives the same trace alone as after other seeds', async () => {
  const afterOthers = `
    import { simulate } from './world.ts';
    for (const seed of [1, 2, 3, 7, 258]) await simulate(seed);
    console.log((await simulate(7, { traced: true })).trace);`;
  const [alone, later] = await Promise.all([
    simulation('--seed', '7'),
    node('--input-type=module', '--eval', afterOthers),
  ]);
  expect(later.output).toContain('has moved to the history database');
  expect(alone.output).toBe(`${later.output}\nSeed 7 passes.\n`);
});
