// The fixture was written by the release that used format 1. It has archived, deleted and revived sessions, a fork whose
// parent awaits its purge, a guest with a keyed spawn, a failed run with an attachment, and a worktree's diff.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { worldOf } from '../redis/fixture-world.ts';
import { apiAt } from '../support/api.ts';
import { inSqlite, moved } from '../support/history.ts';
import { allBut, BROOD_BIN } from '../support/world.ts';

/** More than one batch of the import. */
const FILLERS = 1100;

async function addArchivedSessions({ dataDir }) {
  const folder = join(dataDir, 'archive/sessions');
  const name = (await readdir(folder, { recursive: true })).find((one) => one.endsWith('.json'));
  const session = JSON.parse(await readFile(join(folder, name), 'utf8'));
  const fillerOf = (number) => JSON.stringify({ ...session, key: `agent:main:filler:${number}`, past: [] });
  for (let number = 0; number < FILLERS; number++) await writeFile(join(folder, `${number}.json`), fillerOf(number));
}

/** The import stops at a pipe among the transcripts, which come after the sessions. */
async function killHalfWay(world) {
  const pipe = join(world.dataDir, 'archive/transcripts/pipe.jsonl');
  execFileSync('mkfifo', [pipe]);
  const args = [BROOD_BIN, 'service', 'gateway', '--data', world.dataDir, '--port', '0', '--redis', world.redisUrl];
  const child = spawn(process.execPath, args, { cwd: world.workspace, stdio: ['ignore', 'ignore', 'inherit'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  await expect.poll(() => world.redis.exists('{brood}:database')).toBe(1);
  await expect.poll(() => inSqlite(world, 'select count(*) as count from sessions')[0].count).toBeGreaterThan(0);
  child.kill('SIGKILL');
  await once(child, 'exit');
  await rm(pipe);
}

test('all that format 1 stored is upgraded, also if the upgrade is killed and repeated', async () => {
  const world = await worldOf('format-1-history');
  const { redis, model, inProcess, dataDir } = world;
  const { parent, fork, deleted, root, keyed, failed, coded, token } = world.runs;
  await addArchivedSessions(world);
  await killHalfWay(world);
  expect(await redis.get('{brood}:format')).toBe('1');
  // As if it had been killed once more, just before its last step.
  await (await inProcess(['gateway'])).stop();
  await redis.set('{brood}:format', '1');

  // The worktree's repository is not in the fixture.
  const { api } = await inProcess(allBut('worktree-provisioner'));
  for (const id of [keyed.runId, keyed.sessionKey, failed.runId, coded.runId, root.sessionKey]) await moved(world, id);

  const guest = apiAt(api.url, token);
  const textsOf = async ({ sessionKey }) => (await api.history(sessionKey)).flatMap(({ text }) => text || []);
  const repeat = await guest.request('POST', '/v1/spawns', { task: 'Keyed' }, { 'idempotency-key': 'key' });
  expect(repeat.body.runId).toBe(keyed.runId);
  expect((await guest.ok('GET', '/v1/runs')).runs).toMatchObject([{ runId: keyed.runId, status: 'done' }]);
  expect(await textsOf(fork)).toEqual(['The codeword is heron', 'Fork', 'Fork done']);
  expect(await textsOf(root)).toEqual(['Root', 'Root done', 'Revived', 'Back']);
  for (const { sessionKey } of [parent, deleted])
    expect((await api.request('GET', `/v1/sessions/${sessionKey}`)).status).toBe(404);
  expect((await api.ok('GET', `/v1/runs/${coded.runId}/diff`)).patch).toContain('+second');
  expect(inSqlite(world, "select key from sessions where key like '%filler%'")).toHaveLength(FILLERS);
  expect(inSqlite(world, "select data from files where name = 'attachments'")).toHaveLength(1);
  expect(['archive', 'diffs'].filter((name) => existsSync(join(dataDir, name)))).toEqual([]);
  expect((await redis.zrange('{brood}:timers:completion-announcer', 0, '-1')).join()).not.toMatch(/archive|forget/);

  model.on('Failed', (call) => call.reply('Done'));
  const { runId } = await api.ok('POST', `/v1/runs/${failed.runId}/retry`);
  const { status, usage, treeUsage } = await api.ended(runId);
  expect([status, treeUsage.totalTokens]).toEqual(['done', 2 * usage.totalTokens]);
});
