import { describe, expect, test } from 'vitest';
import { allRuns, lead, runOf } from '../support/delegation.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { allBut, exec, noCloud, PLACED, prepareWorldWith, startCloud, startPlacing } from '../support/placement.ts';
import { conversationOf, created, sessionPath, startParent, subagents } from '../support/spawning.ts';

const placed = (selectors) => ({ ...PLACED, placement: { ...PLACED.placement, ...selectors } });
const post = (api, args, headers = {}) => api.request('POST', '/v1/spawns', { task: 'Ann', ...args }, headers);
const RESOLVED = { kind: 'profile', profileId: 'cloud', os: 'linux', machineClass: 'standard' };

describe.skipIf(noCloud)(noCloud ?? 'placement', () => {
  test('a local placement runs here, and one that is invalid or mixed creates nothing', async () => {
    const world = await startPlacing();
    const { api, work, workspace, cloud } = world;
    const refusals = [
      [{ placement: { kind: 'local', os: 'linux' } }, 'os'],
      [{ placement: { profileId: 'cloud' } }, 'profileId'],
      [{ ...PLACED, placement: { kind: 'profile' } }, 'profileId'],
      [{ ...PLACED, visible: false }, 'visible'],
      [{ ...PLACED, worktree: false }, 'worktree'],
      [{ ...PLACED, runtime: 'acp' }, /acp/i],
      [placed({ profileId: 'constructor' }), 'no such profile'],
      [placed({ os: 'windows' }), 'systems: linux, macos'],
      [placed({ os: 'macos', machineClass: 'standard' }), 'classes: large'],
    ];
    for (const [args, cause] of refusals) expect((await post(api, args)).body.error).toMatch(cause);
    expect((await (await world.producer()).add('spawn', { task: 'Ann', ...PLACED })).status).toBe('forbidden');
    expect(await created(world)).toEqual([]);

    expect(await api.spawn('Ann', { placement: { kind: 'local' } })).not.toHaveProperty('placement');
    expect((await work('Ann', exec('pwd'))).toolResults[0]).toContain(workspace);
    expect(cloud.made()).toEqual([]);
  });

  test('without a placement service a spawn is refused before anything is created', async () => {
    const world = await startPlacing({ services: allBut('placement') });

    expect((await post(world.api, PLACED)).body).toMatchObject({ code: 'placement_unavailable' });
    expect(await created(world)).toEqual([]);
  });

  test('profiles are listed by the page and described, without their settings', async () => {
    const { profile } = await startCloud();
    const spare = { ...profile, env: { TOKEN: 'a made-up token' }, disabledReason: 'Over budget' };
    const profiles = Object.fromEntries(Array.from({ length: 32 }, (_, place) => [`spare${place}`, spare]));
    const world = await prepareWorldWith(profile, { profiles });
    const parent = await startParent({ ...world, ...(await world.inProcess()) });
    const ask = (args) => tool('sessions', { action: 'cloud_profiles', ...args });

    const answers = await parent.calls(
      ask(),
      ask({ offset: 32 }),
      ask({ profileId: 'cloud' }),
      ask({ profileId: 'x' }),
    );

    const [first, second, one, unknown] = answers;
    expect([first.profiles.length, first.nextOffset]).toEqual([32, 32]);
    expect(second).toEqual({ profiles: [{ id: 'spare31', provider: 'command', available: false }] });
    expect(one.profile).toEqual({
      id: 'cloud',
      provider: 'command',
      available: true,
      defaults: { os: 'linux', machineClass: 'standard' },
      systems: ['linux', 'macos'],
      machineClasses: [
        { id: 'standard', systems: ['linux'] },
        { id: 'large', systems: ['linux', 'macos'], cpus: 8 },
      ],
    });
    expect(unknown.code).toBe('not_found');
    expect(JSON.stringify(answers)).not.toMatch(/made-up|identity|127\.0/);
    expect((await parent.spawn({ task: 'Ann', ...placed({ profileId: 'spare0' }) })).error).toContain('Over budget');
  });

  const WAYS = {
    'a model': async (world) => (await startParent(world)).spawn({ task: 'Ann', ...PLACED }),
    HTTP: ({ api }) => api.spawn('Ann', PLACED),
    'the queue': async ({ producer }) => (await producer()).add('spawn', { task: 'Ann', ...PLACED }),
  };

  test.each(Object.keys(WAYS))('the receipt for %s waits for the machine, and other spawns do not', async (way) => {
    const world = await startPlacing({ config: { principals: { queue: { scopes: ['operator.admin'] } } } });
    const { api, model, cloud } = world;
    const creating = cloud.hold('create');
    const receipt = WAYS[way](world);
    await creating.reached();

    await Promise.all([api.spawn('Bob'), (await world.producer()).add('spawn', { task: 'Cat' })]);
    await Promise.all([model.next('Bob'), model.next('Cat')]);
    expect(await Promise.race([receipt, 'waiting'])).toBe('waiting');
    expect(model.calls('Ann')).toEqual([]);

    creating.letGo();
    expect(await receipt).toMatchObject({ status: 'accepted', placement: RESOLVED });
    await model.next('Ann');
  });

  test('a request that is repeated after its reply was dropped gives one child and one machine', async () => {
    const { api, model, cloud } = await startPlacing();
    const [args, key] = [placed({ os: 'macos' }), { 'idempotency-key': 'once' }];
    const creating = cloud.hold('create');
    const dropping = new AbortController();
    const dropped = fetch(`${api.url}/v1/spawns`, {
      method: 'POST',
      headers: { ...key, authorization: `Bearer ${api.token}`, 'content-type': 'application/json' },
      body: JSON.stringify({ task: 'Ann', ...args }),
      signal: dropping.signal,
    });
    await creating.reached();
    dropping.abort();
    await expect(dropped).rejects.toThrow('aborted');

    const repeated = post(api, args, key);
    creating.letGo();

    const { body } = await repeated;
    expect((await post(api, args, key)).body).toEqual(body);
    await model.next('Ann');
    expect(await allRuns(api)).toMatchObject([{ runId: body.runId }]);
    expect(cloud.made()).toEqual([expect.stringMatching(/ macos large$/)]);
  });

  test('a child whose machine cannot be made is kept without its task, and its parent waits for nothing', async () => {
    const world = await startPlacing();
    const { api, model, cloud } = world;
    cloud.breakDown();
    const parent = await startParent(world);

    const answer = await parent.spawn({ task: 'Ann', ...PLACED });

    expect(answer).toMatchObject({ status: 'error', code: 'placement_failed', initialTaskStatus: 'not-sent' });
    expect(answer.error).toContain('no quota');
    await api.ok('GET', sessionPath(answer.childSessionKey));
    parent.call.reply('Gave up');
    expect(await api.ended(parent.runId)).toMatchObject({ status: 'done' });
    expect(await api.ended(answer.runId)).toMatchObject({ status: 'failed' });

    cloud.repair();
    await api.send(answer.childSessionKey, 'Bob');
    expect(conversationOf(await model.next((call) => call.said.includes('Bob')))).not.toContain('Ann');
  });

  test('a machine that comes after the deadline is released, and the task is never sent', async () => {
    const { api, model, cloud, inProcess } = await startPlacing({ services: allBut('spawn-admission') });
    const patient = await inProcess(['spawn-admission']);
    const creating = cloud.hold('create');
    const answer = post(api, PLACED);
    await creating.reached();

    await patient.stop();
    await inProcess(['spawn-admission'], { cloudWorkers: { dispatchTimeoutSeconds: 1 } });

    expect((await answer).body).toMatchObject({ code: 'placement_timeout', initialTaskStatus: 'not-sent' });
    creating.letGo();
    await expect.poll(cloud.made).toHaveLength(1);
    await cloud.emptied();
    expect(model.calls()).toEqual([]);
  });

  test('caps and tool policy hold for a placed child, and its children cannot go elsewhere', async () => {
    const world = await startPlacing({ config: subagents({ maxChildrenPerAgent: 1 }) });
    const parent = await startParent(world);
    const { call } = await parent.child({ ...PLACED, tools: { deny: ['write'] } });
    expect(call.toolNames).not.toContain('write');
    expect(call.toolNames).not.toContain('sessions');
    expect(conversationOf(call)).not.toContain(world.dataDir);
    expect(await parent.spawn({ task: 'Bob', ...PLACED })).toMatchObject({ status: 'forbidden' });

    const elsewhere = [placed({ machineClass: 'large' }), { worktree: true }, { cwd: world.workspace }];
    const local = { visible: true, placement: { kind: 'local' } };
    call.reply(...[...elsewhere, local].map((args) => spawn('Cat', args)));

    const answers = (await world.model.next(call.task)).toolResults;
    expect(answers.map(({ code, status }) => code ?? status)).toEqual([
      ...elsewhere.map(() => 'placement_inherited'),
      'accepted',
    ]);
    expect((await world.work('Cat', exec('echo $ON_TEST_HOST'))).toolResults[0]).toContain(world.cloud.sshd.dir);
    expect(world.cloud.made()).toHaveLength(1);
  });

  test("a message to a placed child's child brings back the machine and the worktree, or says why not", async () => {
    const { api, model, cloud, work, inRepository } = await startPlacing({ idleMinutes: 0.005 });
    const ann = await api.spawn('Ann', { ...PLACED, worktreeName: 'fix' });
    (await model.next('Ann')).reply(spawn('Bob', { visible: true }), yieldTurn());
    (await work('Bob', exec('echo draft > b.txt'))).reply('Done');
    (await model.next('Ann')).reply('Done');
    await api.ended(ann.runId);
    const { sessionKey } = await runOf(api, 'Bob');
    await api.ok('DELETE', `${sessionPath(ann.childSessionKey)}/worktree`);
    await cloud.emptied();

    cloud.breakDown();
    const refused = await api.ended((await api.send(sessionKey, 'Again')).runId);
    expect(refused).toMatchObject({ code: 'workplace_gone', error: expect.stringContaining('no quota') });

    cloud.repair();
    await api.send(sessionKey, 'Again');
    (await work('Bob', exec('echo $ON_TEST_HOST >> b.txt; git add .; git commit -qm again'))).reply('Done');
    await expect.poll(() => inRepository('git show brood/fix:b.txt || true')).toBe(`draft\n${cloud.sshd.dir}`);
    await cloud.emptied();

    await api.ok('DELETE', sessionPath(ann.childSessionKey));
    expect((await api.ended((await api.send(sessionKey, 'Again')).runId)).error).toContain('has been deleted');
  });

  test("a submodule's files go to the machine, and changes to them or to a nested repository outlive it", async () => {
    const { api, work, inRepository, cloud } = await startPlacing({ idleMinutes: 0.005 });
    inRepository('git clone -q . lib; git add lib; git commit -qm lib');
    const resultOf = async (task, command) => {
      const { runId } = await api.spawn(task, PLACED);
      const call = await work(task, exec(command));
      call.reply(call.toolResults[0]);
      return api.ended(runId);
    };

    const [read, changed] = await Promise.all([
      resultOf('Ann', 'cat lib/a.txt; git status -s'),
      resultOf('Bob', 'echo x > lib/a.txt; git init -q own; echo y > own/b.txt'),
    ]);

    expect([read.result, read.worktree.error]).toEqual([expect.stringMatching(/^first\s+\[exit code 0\]$/), undefined]);
    expect(changed.worktree.error).toMatch(/only in the checkout: own\/, lib\.$/);
    await cloud.emptied();
    await expect(api.ok('DELETE', `${sessionPath(changed.sessionKey)}/worktree`)).rejects.toThrow('stays');

    const { runId } = await api.send(changed.sessionKey, 'Again');
    const again = await work('Bob', exec('cat lib/a.txt own/b.txt; ls -d own/.git'));
    expect(again.toolResults[0]).toMatch(/^x\ny\nown\/.git/);
    again.reply('Done');
    await api.ended(runId);
  });

  test('commits come back after a turn that does not end the run, and only orphans of ours are swept', async () => {
    const world = await startPlacing({ sweepMinutes: 0.005 });
    const { cloud, work, inRepository } = world;
    await lead(world, spawn('Ann', { ...PLACED, worktreeName: 'fix' }), yieldTurn());
    (await work('Ann', exec('git commit -qm paused --allow-empty'))).reply(yieldTurn({ waitFor: 'message' }));
    await expect.poll(() => inRepository('git log -1 --format=%s brood/fix')).toBe('paused');

    const [inUse] = cloud.machines();
    cloud.add('another-owners');
    cloud.add(inUse.replace(/\w+$/, '0'.repeat(20)));

    await expect.poll(cloud.machines).toEqual(['another-owners', inUse]);
  });
});
