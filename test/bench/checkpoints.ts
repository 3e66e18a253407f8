// What does a checkpoint add to a turn's first change, against `git status`? Usage: npm run bench -- checkpoints [FILES…]
//
// The checkout has 20 edited, 20 staged and 20 untracked files, and one more edit before each round.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { listCheckpoints, takeCheckpoints, undo } from '@brood/git';
import { median } from './measure.ts';
import { makeRepository, run } from './repositories.ts';

const SIZES = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [1000, 30_000];
const ROUNDS = 5;

async function timed(act) {
  const started = performance.now();
  await act();
  return Math.round(performance.now() - started);
}

const folder = await mkdtemp(join(tmpdir(), 'brood-bench-'));
try {
  const checkpointsDir = join(folder, 'checkpoints');
  for (const files of SIZES) {
    const root = await makeRepository(folder, files);
    const shell = (script) => run(root, 'sh', '-ec', script);
    await shell(`sleep 1; git status; for n in $(seq 20); do echo edit >> folder-0/$n.ts; echo $n > staged-$n; echo $n > new-$n; done
      git add staged-*`);
    const request = { checkpointsDir, ceiling: folder, root, hidden: [], retention: { keep: 50, maxAgeDays: 30 } };
    const [checkpoints, statuses] = [[], []];
    for (let round = 0; round <= ROUNDS; round++) {
      await shell('echo more >> new-1');
      checkpoints.push(await timed(() => takeCheckpoints({ ...request, reason: 'a benchmark', group: `${round}` })));
      statuses.push(await timed(() => shell('git status')));
    }
    await shell('git checkout -qf; git clean -qfd');
    const undoMs = await timed(async () => undo(await listCheckpoints(checkpointsDir, root)));
    const [firstMs, checkpointMs, gitStatusMs] = [checkpoints.shift(), median(checkpoints), median(statuses)];
    const ratio = Number((checkpointMs / gitStatusMs).toFixed(1));
    console.log(JSON.stringify({ files, firstMs, checkpointMs, gitStatusMs, ratio, undoMs }));
  }
} finally {
  await rm(folder, { recursive: true, force: true });
}
