// Something goes wrong at each step of a machine's life. Most of these are too slow for every run:
//
//   BROOD_SLOW_TESTS=1 npm run test:long -- placement-faults
import { existsSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { runOf } from '../support/delegation.ts';
import { allBut, exec, noCloud, PLACED, startPlacing } from '../support/placement.ts';
import { sessionPath } from '../support/spawning.ts';

const HELD_AT = { provisioning: 'create', sending: 'git', fetching: 'git', releasing: 'destroy' };
const STEPS = Object.keys(HELD_AT);
const WORK = exec('echo $ON_TEST_HOST >> where; git add .; git commit -qm work; echo draft > draft');
const SOON = { idleMinutes: 0.005 };
const isEarly = (step) => step === 'provisioning' || step === 'sending';

/** Spawns a child, and takes it as far as `step`, which is held up. */
async function reach({ api, cloud, work }, step) {
  let held = isEarly(step) && cloud.hold(HELD_AT[step]);
  const answer = api.request('POST', '/v1/spawns', { task: 'Ann', ...PLACED, worktreeName: 'fix' });
  if (!held) {
    const last = await work('Ann', WORK);
    held = cloud.hold(HELD_AT[step]);
    last.reply('Done');
  }
  await held.reached();
  const run = await api.run((await runOf(api, 'Ann')).runId);
  return { ...run, held, answer: answer.then(({ body }) => body) };
}

/** A run that is stuck being saved has its status already. Only its long poll, which outlasts this, shows it. */
async function settled(api, runId) {
  const ended = api.ended(runId);
  await expect.poll(() => Promise.race([ended, undefined])).toBeDefined();
  return ended;
}

const expectWorkSaved = ({ inRepository, cloud }) =>
  expect.poll(() => inRepository('git show brood/fix:where')).toBe(cloud.sshd.dir);

const skipSlow = noCloud ?? (process.env.BROOD_SLOW_TESTS ? undefined : 'set BROOD_SLOW_TESTS=1 to run these');

describe.skipIf(skipSlow)(skipSlow ?? 'at each step', () => {
  test.each(STEPS)('placement is killed while %s, and the next one finishes with the same machine', async (step) => {
    const world = await startPlacing({ ...SOON, services: allBut('placement') });
    const { api, cloud, inRepository } = world;
    const victim = await world.launch('placement');
    const { sessionKey } = await api.ok('POST', '/v1/sessions', {});
    const profiles = () => api.tool(sessionKey, 'sessions', { action: 'cloud_profiles' });
    await expect.poll(async () => JSON.stringify(await profiles())).toContain('"available":true');
    const { runId, held, answer } = await reach(world, step);

    await victim.kill();
    held.letGo();
    await world.inProcess(['placement']);

    expect(await answer).toMatchObject({ status: 'accepted' });
    if (isEarly(step)) (await world.work('Ann', WORK)).reply('Done');
    const { status, worktree } = await settled(api, runId);
    expect([status, worktree.error, inRepository(`cat ${worktree.path}/draft`)]).toEqual(['done', undefined, 'draft']);
    await expectWorkSaved(world);
    await cloud.emptied();
    expect(cloud.made()).toHaveLength(1);
  });

  const ENDINGS = {
    cancel: (api, { runId }) => api.request('POST', `/v1/runs/${runId}/cancel`),
    delete: (api, { sessionKey }) => api.ok('DELETE', sessionPath(sessionKey)),
  };
  /** A deleted session's run is hidden once its work has been saved. */
  async function expectEnded(api, runId, ending, status) {
    if (ending === 'cancel') expect(await settled(api, runId)).toMatchObject({ status });
    else await expect.poll(async () => (await api.request('GET', `/v1/runs/${runId}`)).status).toBe(404);
  }
  const cases = Object.keys(ENDINGS).flatMap((ending) => STEPS.map((step) => [ending, step]));

  test.each(cases)('a %s while %s loses no work and leaves no machine', async (ending, step) => {
    const world = await startPlacing(step === 'releasing' || (ending === 'cancel' && !isEarly(step)) ? SOON : {});
    const { api, model, cloud, inRepository } = world;
    const run = await reach(world, step);

    await ENDINGS[ending](api, run);
    const answer = await run.answer;
    run.held.letGo();

    await expectEnded(api, run.runId, ending, isEarly(step) ? 'cancelled' : 'done');
    if (isEarly(step)) {
      expect([answer.initialTaskStatus, model.calls()]).toEqual(['not-sent', []]);
    } else {
      expect(answer.status).toBe('accepted');
      await expectWorkSaved(world);
    }
    await expect.poll(cloud.made).toHaveLength(1);
    await cloud.emptied();
    if (ending !== 'delete') return;
    await expect.poll(() => existsSync(run.worktree.path)).toBe(false);
    if (!isEarly(step)) expect(inRepository('git show refs/brood/snapshots/fix:draft')).toBe('draft');
  });

  test.each(Object.keys(ENDINGS))('a %s in the middle of a turn brings its work back', async (ending) => {
    const world = await startPlacing(ending === 'cancel' ? SOON : {});
    const { runId, childSessionKey: sessionKey } = await world.api.spawn('Ann', { ...PLACED, worktreeName: 'fix' });
    await world.work('Ann', WORK);

    await ENDINGS[ending](world.api, { runId, sessionKey });

    await expectEnded(world.api, runId, ending, 'cancelled');
    await expectWorkSaved(world);
    await world.cloud.emptied();
  });

  test('a machine that cannot be reached is kept, and its work comes back when it answers again', async () => {
    const world = await startPlacing(SOON);
    const { api, cloud, work } = world;
    const { runId, childSessionKey } = await api.spawn('Ann', { ...PLACED, worktreeName: 'fix' });
    const last = await work('Ann', WORK);

    cloud.sshd.set('down');
    last.reply('Done');

    expect((await settled(api, runId)).worktree.error).toContain('could not be fetched');
    cloud.sshd.set('up');
    await api.send(childSessionKey, 'Again');
    (await world.model.next('Ann')).reply('Done');
    await expectWorkSaved(world);
    await cloud.emptied();
    expect(cloud.made()).toHaveLength(1);
  });
});

test.skipIf(noCloud)('removing a worktree releases its machine at once, and keeps its work', async () => {
  const { api, cloud, work, inRepository } = await startPlacing();
  const { childSessionKey, runId } = await api.spawn('Ann', { ...PLACED, worktreeName: 'fix' });
  (await work('Ann', WORK)).reply('Done');
  await settled(api, runId);

  await api.ok('DELETE', `${sessionPath(childSessionKey)}/worktree`);

  await cloud.emptied();
  await expect.poll(() => inRepository('git show refs/brood/snapshots/fix:draft')).toBe('draft');
});

test.skipIf(noCloud)('a run whose machine is lost fails, runs nothing here, and a message brings another', async () => {
  const { api, model, cloud, work, inRepository } = await startPlacing();
  const { runId, childSessionKey } = await api.spawn('Ann', PLACED);
  const call = await work('Ann', WORK);

  cloud.lose(cloud.machines()[0]);
  call.reply(exec('touch after'));

  const { code, worktree } = await settled(api, runId);
  expect([code, worktree.error]).toEqual(['machine_lost', expect.stringContaining('could not be fetched')]);
  expect(inRepository(`ls; ls ${worktree.path}`)).toBe('a.txt\na.txt');
  const again = await api.send(childSessionKey, 'Again');
  (await model.next('Ann')).reply(WORK);
  (await model.next('Ann')).reply('Done');
  const ended = await settled(api, again.runId);
  expect([ended.status, ended.worktree.error]).toEqual(['done', undefined]);
  expect(inRepository(`cat ${worktree.path}/where`)).toBe(cloud.sshd.dir);
  expect([cloud.made().length, cloud.machines().length]).toEqual([2, 1]);
});
