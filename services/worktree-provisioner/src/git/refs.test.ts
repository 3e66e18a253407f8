import { join } from 'node:path';
import { updateRefs } from '@brood/git';
import { expect, test } from 'vitest';
import { project, sh } from './testing/fixtures.ts';

test('ref updates that come together succeed or fail each on its own, and each whole', async () => {
  const { repo } = project();
  const head = sh(repo, 'git branch taken; git rev-parse HEAD');
  const create = (name, to = head) => ({ ref: `refs/heads/${name}`, from: undefined, to });
  const calls = [
    [create('first')],
    [create('half'), create('taken')],
    [create('unknown', 'a'.repeat(40))],
    [create('taken/below')],
    [create('wanted')],
    [create('wanted')],
    [create('last')],
  ];

  const outcomes = await Promise.all(
    calls.map((updates) => updateRefs({ gitDir: join(repo, '.git') }, updates).catch(() => 'refused')),
  );

  expect(outcomes.splice(4, 2).sort()).toEqual([false, true]);
  expect(outcomes).toEqual([true, false, 'refused', 'refused', true]);
  expect(sh(repo, 'git branch --format="%(refname:short)"')).toBe('first\nlast\nmain\ntaken\nwanted');
});
