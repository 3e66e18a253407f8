// Two guests leave marked text through every way in, and one is erased through a crash.
import { join } from 'node:path';
import { Worker } from 'bullmq';
import { expect, onTestFinished, test } from 'vitest';
import { png } from '../../packages/media/src/testing/samples.ts';
import { exec, repositoryAt } from '../scenarios/projects-support.ts';
import { apiAt } from '../support/api.ts';
import { flakyWebhook } from '../support/flaky-webhook.ts';
import { moved } from '../support/history.ts';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { allBut, prepareWorld } from '../support/world.ts';
import { placesOf } from './find-text.ts';

const MARKS = { acme: 'zebra-quartz-marked', bolt: 'otter-cobalt-marked' };

async function configOf({ folder }) {
  const models = [{ id: 'scripted', contextWindow: 200_000, input: ['text', 'image'] }];
  return {
    models: { providers: { local: { models } } },
    projects: { app: { path: repositoryAt(join(folder, 'app')) } },
    queueTools: { lookup: { description: 'Looks up.', queue: 'lookups' } },
    tools: { ask: ['ls'] },
    ...(await flakyWebhook()).config,
  };
}

function script(model) {
  const markOf = (call) => /\S+-marked/.exec(call.task)[0];
  const steps = (task, ...replies) =>
    model.on(task, (call) => call.reply(...(replies[call.step]?.(markOf(call)) ?? [`Result ${markOf(call)}`])));
  steps('Plain');
  steps(
    'Lead',
    (mark) => [mark, tool('write', { path: 'MEMORY.md', content: mark }), tool('lookup', { mark })],
    (mark) => [spawn(`Plain ${mark}`, { context: 'fork', label: mark }), yieldTurn({ message: mark })],
  );
  steps('Code', (mark) => [exec(`echo ${mark} | tee a.txt > untracked; git commit -qam ${mark}`)]);
  steps('Asking', (mark) => [tool('ls', { path: mark })]);
  model.on('Failing', (call) => call.fail(400, markOf(call)));
  model.on('Hanging', (call) => call.stream(markOf(call)));
}

async function plant(world, admin, add, name) {
  const mark = MARKS[name];
  const rights = { projects: ['app'], tools: ['lookup'], deliverTo: [{ queue: '*' }, { webhook: '*' }] };
  const api = apiAt(admin.url, (await admin.ok('POST', '/v1/tokens', { name, ...rights })).token);
  const keyed = (path, body, key = path) => api.request('POST', path, body, { 'idempotency-key': `${mark} ${key}` });
  const fields = { label: mark, metadata: { mark }, deliverTo: { queue: `${name}-results` } };
  const attachments = [
    { name: `${mark}.txt`, content: mark },
    { name: `${mark}.png`, content: (await png(8, 8)).toString('base64'), encoding: 'base64' },
  ];

  const { sessionKey } = await api.ok('POST', '/v1/sessions', { label: mark, group: mark });
  const events = await api.events(sessionKey);
  onTestFinished(events.close);
  await api.ended((await api.send(sessionKey, `Lead ${mark}`)).runId);
  const first = { task: `Plain ${mark} ${'long '.repeat(1000)}${mark}`, ...fields, attachments };
  const ending = await Promise.all([
    keyed('/v1/spawns', first).then(({ body }) => body),
    api.send(sessionKey, `Again ${mark}`),
    api.spawn(`Code ${mark}`, { projectId: 'app', worktree: true, worktreeName: mark }),
    api.spawn(`Failing ${mark}`, { ...fields, deliverTo: { webhook: 'hook' } }),
    add('spawn', { task: `Plain ${mark}`, ...fields, principal: name }, { jobId: mark }),
  ]);
  const ended = await Promise.all(ending.map(({ runId }) => api.ended(runId)));
  expect(ended.map(({ status }) => status)).toEqual(['done', 'done', 'done', 'failed', 'done']);
  await keyed('/v1/tools/sessions_history', { sessionKey, args: { sessionKey } });
  await keyed(`/v1/runs/${ended[0].runId}/cancel`);
  await keyed('/v1/spawns', { task: 'Refused', agentId: mark }, 'refused');
  await add('spawn', { task: mark, ...fields, agentId: mark, principal: name });
  await keyed('/v1/schedules', { cron: '0 0 1 1 *', spawn: { task: mark } });
  await api.spawn(mark, { startAt: Date.now() + 3600_000 });
  const [hanging, asking] = [await api.spawn(`Hanging ${mark}`), await api.spawn(`Asking ${mark}`, fields)];
  await expect.poll(() => world.model.calls(`Hanging ${mark}`)).toHaveLength(1);
  await api.send(hanging.childSessionKey, `Steer ${mark}`);
  await api.reaches(asking.runId, { waitingFor: 'approval' });
  await moved(world, ended[0].runId);
  return { api, hanging, repeat: () => keyed('/v1/spawns', first) };
}

/** A database server is killed too, as the erasure begins. */
export function testErasingPrincipal(newDatabase = async () => undefined) {
  test("a principal's text is in no store or file after erasure, through a crash, and another's stays", async () => {
    const database = await newDatabase();
    const databaseUrl = database?.url;
    const world = await prepareWorld({ config: configOf, databaseUrl });
    const { model, redis } = world;
    const env = databaseUrl ? { BROOD_DATABASE_URL: databaseUrl } : {};
    const [{ api }, doomed] = await Promise.all([
      world.inProcess(allBut('spawn-admission')),
      world.launch('spawn-admission', { env }),
    ]);
    const lookups = new Worker('lookups', async ({ data }) => `Found ${data.args.mark}`, { connection: redis });
    onTestFinished(() => lookups.close(true));
    const { add } = await world.producer();
    script(model);
    const [acme, bolt] = await Promise.all(['acme', 'bolt'].map((name) => plant(world, api, add, name)));
    const planted = (await placesOf(world, MARKS.acme, databaseUrl)).join('\n');
    const kinds = [
      'bull:brood-spawn:',
      'bull:acme-results:',
      'bull:lookups:events',
      ':outbound:',
      ':events:',
      ':inbox:',
    ];
    for (const kind of [...kinds, ':schedule:', ':shared-text:', 'attachments/', 'objects ', 'MEMORY.md'])
      expect(planted).toContain(kind);
    const spent = () => api.ok('GET', '/v1/usage?groupBy=principal&principal=acme');
    const [{ total }, boltRuns] = [await spent(), await bolt.api.ok('GET', '/v1/runs')];

    const { erasureId } = await add('deletePrincipalData', { principal: 'acme' });
    await Promise.all([doomed.kill(), database?.kill()]);
    await world.inProcess(['spawn-admission']);
    expect(await api.ok('GET', `/v1/erasures/${erasureId}`)).not.toMatchObject({ step: 'done' });
    await database?.restart();

    expect(await api.ok('GET', `/v1/erasures/${erasureId}?wait=50`)).toMatchObject({ step: 'done' });
    expect(await placesOf(world, MARKS.acme, databaseUrl)).toEqual([]);
    await model.calls(`Hanging ${MARKS.acme}`)[0].aborted;
    expect(await acme.api.ok('GET', '/v1/runs')).toEqual({ runs: [] });
    expect(await acme.repeat()).toMatchObject({ status: 410, body: { code: 'erased' } });
    expect((await spent()).total).toEqual(total);

    const left = (await placesOf(world, MARKS.bolt, databaseUrl)).join('\n');
    for (const kind of [...kinds, ':schedule:', ':shared-text:', 'objects ', 'MEMORY.md'])
      expect(left).toContain(kind.replace('acme', 'bolt'));
    expect((await bolt.api.ok('GET', '/v1/runs')).runs).toHaveLength(boltRuns.runs.length);
    expect(await bolt.api.run(bolt.hanging.runId)).toMatchObject({ status: 'running' });
    expect((await bolt.repeat()).body).toMatchObject({ status: 'accepted' });
  });
}
