import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { PrivateRedis } from '../../packages/cli/src/redis/private-redis.ts';
import { cliIn } from '../cli/processes.ts';
import { obeyCommands, repositoryAt, runIn, sh } from '../scenarios/projects-support.ts';
import { startWorld } from '../support/world.ts';
import { erase, placesOf } from './find-text.ts';

const SECRET = 'zebra-quartz-marked';

test("a guest's branch goes with its objects, and an operator's only when asked", async () => {
  const world = await startWorld({ config: { projects: { app: { path: 'workspace' } } } });
  const { api, model, workspace } = world;
  repositoryAt(workspace);
  obeyCommands(model);
  const guest = await world.as('guest', { projects: ['app'] });
  const work = (as, name, text = name) => runIn(as, `echo ${text} > b.txt`, { projectId: 'app', worktreeName: name });
  const [guests, kept, dropped, taken, inPlace] = await Promise.all([
    work(guest, 'fix', SECRET),
    ...['kept', 'dropped', 'taken'].map((name) => work(api, name)),
    runIn(api, `true ${SECRET}`, { worktree: false }),
  ]);
  sh(workspace, 'git checkout -q brood/taken');
  expect(await placesOf(world, SECRET)).toContainEqual(expect.stringContaining('checkpoint.json'));

  const { brood } = await cliIn(world);
  const [byCommand, ...erasures] = await Promise.all([
    brood(['rm', kept.sessionKey, inPlace.runId]),
    erase(guest, `/v1/runs/${guests.runId}`),
    ...[dropped, taken].map(({ runId }) => erase(api, `/v1/runs/${runId}?branches=delete`)),
  ]);

  expect(byCommand).toMatchObject({ code: 0, stderr: expect.stringContaining('The work of brood/kept stays') });
  expect(erasures).toMatchObject([
    { step: 'done', kept: [] },
    { step: 'done', kept: [expect.stringContaining('git gc')] },
    { step: 'done', kept: [expect.stringContaining('brood/taken stays'), expect.stringContaining('git gc')] },
  ]);
  expect(await placesOf(world, SECRET)).toEqual([]);
  const refs = sh(workspace, "git for-each-ref --format='%(refname:short)' refs/heads refs/brood/snapshots");
  expect(refs.split('\n')).toEqual(['brood/snapshots/kept', 'brood/kept', 'brood/taken', 'main']);
  expect(sh(world.dataDir, 'ls worktrees')).toBe('');
});

test("erased text leaves the log of Brood's own Redis", async () => {
  const folder = await mkdtemp(join(tmpdir(), 'brood-erasure-'));
  const server = await PrivateRedis.join(folder);
  onTestFinished(() => server.leave().then(() => rm(folder, { recursive: true })));
  const { api, redis } = await startWorld({ redisUrl: server.url('default') });
  // Compression would hide the text from the search.
  await redis.config('SET', 'rdbcompression', 'no');
  const { runId } = await api.spawn(SECRET);
  expect(await placesOf({ folder, redis }, SECRET)).toContainEqual(expect.stringContaining('.aof'));

  await erase(api, `/v1/runs/${runId}`);

  await expect.poll(() => placesOf({ folder, redis }, SECRET)).toEqual([]);
});
