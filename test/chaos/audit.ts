// What can be checked only once the faults have stopped and the results are in.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { EFFECTS_FILE } from './agent.ts';

/** What follows a delivery, such as its record and the cancelling of descendants, gets this long. */
const SETTLE_MS = 30_000;
const POLL_MS = 1000;

/** What the model may be told of a command, and how often it can then have run. */
const COMMAND_REPORTS = [
  { kind: 'refused for lack of a checkpoint', pattern: /^Nothing was done/, timesRun: [0] },
  { kind: 'finished', pattern: /^\[exit code 0\]$/, timesRun: [1] },
  { kind: 'interrupted', pattern: /outcome is unknown|killed/, timesRun: [0, 1] },
  { kind: 'not started', pattern: /was not started/, timesRun: [0] },
];

const linesOf = (text) => text.split('\n').filter(Boolean);
const isOpen = ({ endedAt, deliveryStatus }) => endedAt === undefined || deliveryStatus === 'pending';

/** Reads until `isSettled` holds or time is up, and gives the last reading. */
async function settled(read, isSettled, deadline) {
  for (;;) {
    const value = await read();
    if (isSettled(value) || performance.now() > deadline) return value;
    await sleep(POLL_MS);
  }
}

async function allRuns({ get }) {
  const runs = [];
  for (let page = { nextCursor: '' }; page.nextCursor !== undefined; runs.push(...page.runs)) {
    page = await get(`/v1/runs?limit=1000${page.nextCursor && `&cursor=${encodeURIComponent(page.nextCursor)}`}`);
  }
  return runs;
}

function auditRun({ checker }, { name, role, job }, runs) {
  const seen = checker.of(name);
  const wasCancelled = checker.of(job.task.name).status === 'cancelled' && job.cancelAfterMs !== undefined;
  checker.require(runs.length <= 1, 'child doubled', name, runs);
  checker.require(runs.length > 0 || (wasCancelled && !seen.sessionKey), 'run lost or never made', name);
  for (const run of runs) {
    checker.count(`runs ${run.status}`);
    if (isOpen(run)) {
      checker.require(false, 'stuck', name, run);
      continue;
    }
    const excused =
      (wasCancelled && run.status === 'cancelled') ||
      (checker.dataDiskFilled && run.code === 'worktree_failed' && /no space left|out of diskspace/i.test(run.error));
    checker.require(excused || run.status === (role === 'hangs' ? 'cancelled' : 'done'), 'work not done', name, run);
    checker.require(run.status === (seen.status ?? run.status), 'two outcomes', name, [seen.status, run.status]);
    const arrived = seen.status !== undefined && run.deliveryStatus === 'delivered';
    checker.require(arrived || wasCancelled, 'result lost', name, run);
  }
}

async function auditEffects({ checker, tasks, workspace }) {
  const log = await readFile(join(workspace, EFFECTS_FILE), { encoding: 'utf8', flag: 'a+' });
  const effects = Map.groupBy(linesOf(log), (name) => name);
  for (const { name, role } of tasks.values()) {
    if (role !== 'commands') continue;
    const [times, report] = [effects.get(name)?.length ?? 0, checker.of(name).commandReport];
    checker.require(times <= 1, 'side effect twice', name, report);
    if (report === undefined) continue;
    const { kind = 'with another report', timesRun = [] } =
      COMMAND_REPORTS.find(({ pattern }) => pattern.test(report)) ?? {};
    const when = kind === 'interrupted' ? ` ${times > 0 ? 'after' : 'before'} they began` : '';
    checker.count(`commands ${kind}${when}`);
    checker.require(timesRun.includes(times), 'false report of a command', name, [report, times]);
  }
}

function auditBranches({ checker, tasks, git }) {
  const names = linesOf(git('branch', '--list', 'brood/*', '--format=%(refname:lstrip=3)'));
  for (const name of names) checker.require(tasks.get(name)?.role === 'branches', 'worktree doubled', name);
  for (const { name, role } of tasks.values()) {
    const { status, writeReport, worktree } = checker.of(name);
    // A write that was interrupted, or met a full disk, may have changed nothing, which leaves no branch.
    if (role !== 'branches' || status !== 'done' || !writeReport?.startsWith('Wrote')) continue;
    const hasFile = names.includes(name) && git('ls-tree', `brood/${name}`, 'work.txt') !== '';
    const isThere = hasFile && git('show', `brood/${name}:work.txt`) === name;
    checker.require(isThere, 'work is not on its branch', name, worktree);
    checker.count('branches with their work');
  }
  checker.count('worktrees', names.length);
}

async function auditArchive({ checker, tasks, requester }, deadline) {
  for (const { name, archived } of tasks.values()) {
    const { sessionKey, result } = checker.of(name);
    if (!archived || !result) continue;
    const read = () => requester.get(`/v1/sessions/${sessionKey}`);
    const session = await settled(read, (view) => view.archived, deadline);
    checker.require(session.archived, 'never archived', name, session);
    const history = await requester.get(`/v1/sessions/${sessionKey}/history`);
    checker.require(history.messages?.at(-1)?.text === result, 'transcript lost', name, history);
    checker.count('archived transcripts read back');
    // On a slow machine, thousands of these take longer than a run may stand still.
    checker.progressAt = performance.now();
  }
}

/** The moves catch up, however they were interrupted. A session stays for as long as it has a checkout. */
async function auditRedis({ checker, redis }, deadline) {
  const read = async () =>
    (await redis.keys('{brood}:*')).filter((key) =>
      /^\{brood\}:(run|own|account|transcript|files|counters):/.test(key),
    );
  const left = await settled(read, (keys) => keys.length === 0, deadline + SETTLE_MS);
  checker.require(left.length === 0, 'settled work left in Redis', 'keys', left.slice(0, 10));
}

/** A replica whose process lives but does no work would hide behind its twin. */
async function auditFleet({ checker, replicas, requester }, deadline) {
  const isWhole = ({ members }) => members.length === replicas.length;
  const fleet = await settled(() => requester.get('/v1/fleet'), isWhole, deadline);
  checker.require(
    isWhole(fleet),
    'replica out of the fleet',
    'members',
    fleet.members.map(({ name }) => name),
  );
}

export async function audit(world) {
  const deadline = performance.now() + SETTLE_MS;
  const runs = await settled(
    () => allRuns(world.requester),
    (all) => !all.some(isOpen),
    deadline,
  );
  await auditRedis(world, deadline);
  const moved = await allRuns(world.requester);
  world.checker.require(isDeepStrictEqual(moved, runs), 'runs changed as they moved', 'all');
  const runsByTask = Map.groupBy(runs, ({ task }) => task);
  // A run that stood still has jobs that were never sent.
  const asked = world.tasks.values().filter(({ job }) => world.checker.of(job.task.name).runId);
  for (const task of asked) auditRun(world, task, runsByTask.get(task.name) ?? []);
  for (const job of await world.requester.unansweredJobs()) world.checker.require(false, 'job unanswered', job.id, job);
  await auditEffects(world);
  auditBranches(world);
  await auditArchive(world, deadline);
  await auditFleet(world, deadline);
  return runs.length;
}
