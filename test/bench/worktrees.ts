// How long do twenty worktrees take, against bare git? Usage: [ROUNDS=3] npm run bench -- worktrees [FILES…]
//
// Brood's time runs from the spawns to the last child's first model call; git's is twenty `git worktree add` at once.
// The two take turns to go first, and each starts with nothing left to write to the disk.
import { mkdtemp, rm } from 'node:fs/promises';
import { availableParallelism, loadavg } from 'node:os';
import { join } from 'node:path';
import type { ModelCall } from '../support/model.ts';
import { runInProcess } from './in-process.ts';
import { median } from './measure.ts';
import { makeRepository, run } from './repositories.ts';

const SIZES = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [1000, 30_000];
const WORKTREES = 20;
const ROUNDS = Number(process.env.ROUNDS ?? 3);

const each = (make) => Promise.all(Array.from({ length: WORKTREES }, (_, place) => make(place)));

let onCall: (call: ModelCall) => void;
await using brood = await runInProcess((call) => onCall(call), { subagents: { maxConcurrent: WORKTREES } });
const { folder, request } = brood;

async function timeGit(path) {
  const checkouts = await mkdtemp(join(folder, 'bare-'));
  const add = (place) =>
    run(path, 'git', 'worktree', 'add', '-q', '-b', `bare/${crypto.randomUUID()}`, `${checkouts}/${place}`);
  const started = performance.now();
  // One `git worktree add` can trip over another's half-written record, before it has checked anything out.
  await each((place) => add(place).catch(() => add(place)));
  const elapsed = performance.now() - started;
  await rm(checkouts, { recursive: true });
  await run(path, 'git', 'worktree', 'prune');
  return elapsed;
}

async function timeBrood() {
  const calls = [];
  let elapsed = 0;
  const started = performance.now();
  onCall = (call) => {
    if (calls.push(call) < WORKTREES) return;
    elapsed = performance.now() - started;
    for (const held of calls) held.reply('Done');
  };
  await each(async () => {
    const { runId, childSessionKey } = await request('POST', '/spawns', {
      task: 'Wait',
      projectId: 'bench',
      worktree: true,
    });
    let ended = {};
    while (!ended.endedAt) ended = await request('GET', `/runs/${runId}?wait=50`);
    if (ended.status !== 'done') throw new Error(ended.error);
    await request('DELETE', `/sessions/${childSessionKey}/worktree`);
  });
  return elapsed;
}

const rows = [];
for (const files of SIZES) {
  const path = await makeRepository(folder, files);
  await request('POST', '/projects', { id: 'bench', path });
  const sides = [timeGit, timeBrood].map((measure) => ({ measure, times: [] }));
  for (let round = 0; round < ROUNDS; round++) {
    for (const { measure, times } of round % 2 ? sides.toReversed() : sides) {
      await run(folder, 'sync');
      times.push(Math.round(await measure(path)));
    }
  }
  const [git, ours] = sides.map(({ times }) => times);
  const ratio = Number((median(ours) / median(git)).toFixed(2));
  rows.push({ files, 'git, ms': git.join(' '), 'Brood, ms': ours.join(' '), 'ratio of medians': ratio });
}
console.table(rows);
console.log(`${WORKTREES} worktrees; ${availableParallelism()} cores, load ${loadavg()[0].toFixed(1)}`);
