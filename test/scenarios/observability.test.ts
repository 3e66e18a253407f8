import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { createLogger } from '@brood/service';
import { expect, test } from 'vitest';
import { ProcessMetrics } from '../../packages/service/src/metrics.ts';
import { observe } from '../../packages/service/src/observe/index.ts';
import { isSummarising, spawn, tool, yieldTurn } from '../support/model.ts';
import { listening } from '../support/outside.ts';
import { freePort } from '../support/redis.ts';
import { allBut, prepareWorld, startWorld } from '../support/world.ts';

/** In every text that a user, a model or a tool writes here. */
const PRIVATE = 'confidential';
/** As OTLP numbers it. */
const CLIENT_KIND = 3;
const files = { [`${PRIVATE}.txt`]: PRIVATE };

/** One child reads a file, and the other fails. */
async function runTree(api, model) {
  model.on('Read', (call) => call.reply(call.step === 0 ? tool('read', { path: `${PRIVATE}.txt` }) : PRIVATE));
  model.on('Break', (call) => call.fail(400, PRIVATE));
  const children = [spawn(`Read ${PRIVATE}`, { label: PRIVATE }), spawn(`Break ${PRIVATE}`), yieldTurn()];
  model.on('Lead', (call) => (call.step === 0 ? call.reply(...children) : call.reply(PRIVATE)));
  const { runId } = await api.start(`Lead ${PRIVATE}`);
  expect(await api.ended(runId)).toMatchObject({ status: 'done' });
  return runId;
}

async function startCollector() {
  const spans = [];
  const server = createServer(async (request, response) => {
    for (const { resource, scopeSpans } of (await json(request)).resourceSpans) {
      const service = resource.attributes.find(({ key }) => key === 'service.name').value.stringValue;
      spans.push(...scopeSpans.flatMap((scope) => scope.spans).map((span) => ({ ...span, service })));
    }
    response.end('{}');
  });
  return { spans, env: { OTEL_EXPORTER_OTLP_ENDPOINT: `http://${await listening(server)}` } };
}

test('metrics count runs and tokens', async () => {
  const { api, model } = await startWorld({ files });
  await runTree(api, model);

  await expect.poll(api.metrics).toMatchObject({
    brood_runs_admitted_total: 3,
    brood_runs_started_total: 3,
    'brood_runs_ended_total{status="done"}': 2,
    'brood_runs_ended_total{status="failed"}': 1,
    'brood_runs_ended_total{status="cancelled"}': 0,
    'brood_tokens_total{type="input"}': 400,
    'brood_tokens_total{type="output"}': 40,
    brood_takeovers_total: 0,
    brood_redis_up: 1,
    process_resident_memory_bytes: expect.any(Number),
  });
});

test('metrics time calls and runs, and count provider errors by kind', async () => {
  const { api, model } = await startWorld({ files });
  await runTree(api, model);
  const { runId } = await api.start('Guess');
  (await model.next('Guess')).reply(tool(PRIVATE));
  (await model.next('Guess')).reply('No such tool');
  await api.ended(runId);

  const metrics = await api.metrics();
  const labels = 'provider="local",model="scripted",agent="main"';
  expect(metrics).toMatchObject({
    [`brood_provider_errors_total{${labels},kind="permanent"}`]: 1,
    [`brood_model_call_duration_seconds_count{${labels}}`]: 6,
    [`brood_model_call_duration_seconds_bucket{${labels},le="640"}`]: 6,
    [`brood_model_first_output_seconds_bucket{${labels},le="+Inf"}`]: 6,
    'brood_tool_call_duration_seconds_count{tool="sessions_spawn",agent="main",status="ok"}': 2,
    'brood_tool_call_duration_seconds_count{tool="unknown",agent="main",status="error"}': 1,
    'brood_run_duration_seconds_count{agent="main",status="done"}': 3,
    'brood_start_delay_seconds_count{agent="main"}': 4,
  });
  const sumOf = (name) => metrics[`brood_model_${name}_seconds_sum{${labels}}`];
  expect(sumOf('first_output')).toBeLessThan(sumOf('call_duration'));
  expect(Object.keys(metrics).join()).not.toContain(PRIVATE);
});

test('metrics show runs that wait for a provider, and then how long they waited', async () => {
  const { api, model } = await startWorld();
  model.on('Work', (call) => call.fail(401, 'Incorrect API key provided'));
  const { runId } = await api.start('Work');
  const labels = 'provider="local",model="scripted"';

  await api.reaches(runId, { waitingFor: 'provider' });
  expect(await api.metrics()).toMatchObject({
    [`brood_provider_waiting_runs{${labels},cause="key"}`]: 1,
    [`brood_provider_errors_total{${labels},agent="main",kind="key"}`]: expect.any(Number),
  });

  await api.cancel(runId);
  const metrics = await api.metrics();
  expect(metrics[`brood_provider_waiting_runs{${labels},cause="key"}`]).toBe(0);
  expect(metrics[`brood_provider_wait_seconds_sum{${labels},agent="main",cause="key"}`]).toBeGreaterThan(0);
});

test('model ids that callers choose make a bounded number of series', async () => {
  const config = ({ model }) => ({ models: { providers: { any: { api: 'openai-completions', baseUrl: model.url } } } });
  const { api, model } = await startWorld({ config });
  model.on('Work', (call) => (call.body.model === 'typo' ? call.fail(400) : call.reply('Done')));
  const run = async (id) => api.ended((await api.start('Work', { model: id })).runId);
  await run('any/typo');
  await Promise.all(Array.from({ length: 55 }, (_, n) => run(`any/m${n}`)));
  await run('local/other');

  const metrics = await api.metrics();
  expect(Object.keys(metrics).filter((name) => /call_duration_seconds_count.*model="m\d/.test(name))).toHaveLength(50);
  expect(metrics).toMatchObject({
    'brood_model_call_duration_seconds_count{provider="any",model="(other)",agent="main"}': 5,
    'brood_model_call_duration_seconds_count{provider="local",model="other",agent="main"}': 1,
    'brood_provider_errors_total{provider="any",model="(other)",agent="main",kind="permanent"}': 1,
  });
});

test('metrics show work that no executor takes, and every process gives the same load', async () => {
  const { inProcess } = await prepareWorld({ config: { executor: { slots: 1 } } });
  const { api } = await inProcess(allBut('run-executor'));
  await Promise.all([api.spawn('One'), api.spawn('Two'), api.spawn('Later', { startAt: Date.now() + 3600_000 })]);

  await expect.poll(api.metrics).toMatchObject({
    'brood_agenda_depth{service="run-executor"}': 2,
    'brood_replicas{service="run-executor"}': 0,
    'brood_replicas{service="spawn-admission"}': 1,
  });

  const executors = await Promise.all([inProcess(['run-executor']), inProcess(['run-executor']), api.spawn('Three')]);
  for (const { metrics } of [api, executors[0].api, executors[1].api]) {
    await expect.poll(metrics).toMatchObject({
      'brood_agenda_depth{service="run-executor"}': 1,
      'brood_agenda_load{service="run-executor"}': 3,
    });
  }
});

test('metrics count a takeover', async () => {
  const world = await prepareWorld();
  const [{ api }, victim] = await Promise.all([world.inProcess(allBut('run-executor')), world.launch('run-executor')]);
  await api.start('Lead');
  await world.model.next('Lead');
  await victim.kill();
  const successor = await world.inProcess(['run-executor']);
  await world.model.next('Lead');

  expect(await successor.api.metrics()).toMatchObject({ brood_takeovers_total: 1, brood_runs_started_total: 0 });
});

test("each change of a run's status is a debug line with its ids, and no text", async () => {
  const { api, model, brood } = await startWorld({ files });
  const lines = [];
  const log = createLogger({
    name: 'test',
    level: 'debug',
    destination: { write: (line) => lines.push(JSON.parse(line)) },
  });
  await observe({ store: brood.store, log, metrics: new ProcessMetrics(), name: 'test', env: {} });
  const treeId = await runTree(api, model);

  const statuses = () => lines.filter(({ runId }) => runId === treeId).map(({ status }) => status);
  await expect.poll(() => statuses().at(-1)).toBe('done');
  expect(statuses().slice(0, 2)).toEqual(['queued', 'running']);
  expect(lines).toContainEqual(expect.objectContaining({ from: 'running', status: 'failed', code: 'model_error' }));
  for (const line of lines) expect(line).toMatchObject({ level: 20, treeId });
  expect(JSON.stringify(lines)).not.toContain(PRIVATE);
});

test('a tree is one trace across processes, with no text in it', async () => {
  const [world, { spans, env }] = await Promise.all([prepareWorld({ files }), startCollector()]);
  const traced = ['run-executor', 'spawn-admission'];
  const [{ api }, ...processes] = await Promise.all([
    world.inProcess(allBut(...traced)),
    ...traced.map((name) => world.launch(name, { env })),
  ]);
  const treeId = await runTree(api, world.model);
  const other = await api.start('Wait');
  (await world.model.next('Wait')).reply(spawn('Hang'), yieldTurn());
  await world.model.next('Hang');
  await api.cancel(other.runId);
  await expect.poll(async () => (await api.ok('GET', '/v1/runs?status=cancelled')).runs).toHaveLength(2);
  const full = await api.start('Fill');
  (await world.model.next('Fill')).reply('Full', { usage: [199_000, 10] });
  await api.ended(full.runId);
  const compacted = await api.send(full.sessionKey, 'More');
  (await world.model.next(isSummarising)).reply('The gist');
  (await world.model.next()).reply('Done');
  await api.ended(compacted.runId);
  await Promise.all(processes.map(({ kill }) => kill('SIGTERM')));

  const traceOf = (id) => spans.filter(({ traceId }) => traceId === id.replaceAll('-', ''));
  const outline = (trace, parent = undefined) =>
    trace
      .filter(({ parentSpanId }) => parentSpanId === parent)
      .map(({ name, spanId, status }) =>
        `${name}${status.code ? '!' : ''}(${outline(trace, spanId)})`.replace('()', ''),
      )
      .sort()
      .join(', ');
  const [chat, spawning] = ['chat scripted', 'execute_tool sessions_spawn'];
  expect(outline(traceOf(treeId))).toBe(
    `invoke_agent main(${chat}, ${chat}, ${spawning}, ${spawning}, execute_tool sessions_yield, ` +
      `invoke_agent main!(${chat}!), invoke_agent main(${chat}, ${chat}, execute_tool read))`,
  );
  expect(outline(traceOf(other.runId))).toBe(
    `invoke_agent main(${chat}, ${spawning}, execute_tool sessions_yield, invoke_agent main(${chat}!))`,
  );
  expect(new Set(traceOf(other.runId).map(({ service }) => service))).toEqual(new Set(traced));
  const calls = traceOf(treeId).filter(({ name }) => name === chat);
  const inOrder = calls.map((span) => [BigInt(span.startTimeUnixNano), BigInt(span.endTimeUnixNano)]);
  expect(inOrder.some(([from, to]) => from < to)).toBe(true);
  const valuesOf = ({ kind, attributes }) => ({
    kind,
    ...Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]])),
  });
  expect(valuesOf(calls.find(({ status }) => status.code))).toMatchObject({
    kind: CLIENT_KIND,
    'gen_ai.operation.name': 'chat',
    'gen_ai.provider.name': 'local',
    'gen_ai.request.model': 'scripted',
    'server.address': '127.0.0.1',
    'error.type': 'permanent',
  });
  expect(traceOf(compacted.runId).map(valuesOf)).toMatchObject([
    { 'brood.compaction': true, 'gen_ai.usage.input_tokens': 100 },
    { 'gen_ai.operation.name': 'chat' },
    { 'gen_ai.agent.name': 'main', 'gen_ai.provider.name': 'local' },
  ]);
  expect(JSON.stringify(spans)).not.toContain(PRIVATE);
});

test('with its collector down, Brood works and stops cleanly', async () => {
  const world = await prepareWorld({ files });
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${await freePort()}` };
  const { api, child, kill } = await world.launch(undefined, { env });
  await runTree(api, world.model);

  await kill('SIGTERM');
  expect(child.exitCode).toBe(0);
});
