// Every way in which a tenant can ask for something. Each function resolves to what was asked and what came back.
import { join } from 'node:path';
import { SESSION_TOOLS, Semaphore } from '@brood/shared';
import { expect } from 'vitest';
import { z } from 'zod';
import { exec } from '../scenarios/projects-support.ts';
import { spawn, tool } from '../support/model.ts';
import { sessionPath } from '../support/spawning.ts';
import { inputsOf, plainInputs } from './inputs.ts';

const AT_ONCE = 8;

function inParallel(items, attempt) {
  const semaphore = new Semaphore(AT_ONCE);
  return Promise.all(items.map((item) => semaphore.run(() => attempt(item))));
}

/** An event stream is read to the end of its snapshot. */
async function send({ url, token }, { method, path, query = {}, body = undefined, headers = {} }) {
  const response = await fetch(`${url}${path}?${new URLSearchParams(query)}`, {
    method,
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json', ...headers },
    body: JSON.stringify(body),
  });
  let text = '';
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    text += chunk;
    if (text.includes('event: snapshot')) break;
  }
  return { status: response.status, text };
}

export async function routesOf(api) {
  const { paths } = await api.ok('GET', '/openapi.json');
  return Object.entries(paths).flatMap(([template, operations]) =>
    Object.entries(operations).map(([method, { parameters, requestBody }]) => {
      const inQuery = parameters.filter((parameter) => parameter.in === 'query');
      const properties = Object.fromEntries(inQuery.map(({ name, schema }) => [name.replace('KEY', 'word'), schema]));
      const body = requestBody?.content['application/json'].schema;
      return { method: method.toUpperCase(), template, query: { properties }, body };
    }),
  );
}

/** The values of a route's parameters. With two, the first is also the tenant's own. */
function targetsOf(template, { names, own }) {
  const [first, second] = [...template.matchAll(/(\w+)\/\{/g)].map(([, segment]) => segment);
  if (!first) return [];
  if (!second) return names.all(first).map((value) => [value]);
  return [...names.all(first), own].flatMap((value) => names.all(second).map((inner) => [value, inner]));
}

const pathOf = (template, values) =>
  values.reduce((path, value) => path.replace(/\{\w+\}/, encodeURIComponent(value)), template);

/** A route's requests: plain ones for others' things, and for the tenant's own, ones with others' names in them. */
function requestsOf({ method, template, query, body }, tenant, except) {
  const slot = body ? 'body' : 'query';
  const request = (values, input) => ({ method, template, values, path: pathOf(template, values), [slot]: input });
  const [plain] = plainInputs(body, tenant.mark);
  const foreign = targetsOf(template, tenant).map((values) => ({ ...request(values, plain), mustFail: true }));
  const own = !template.includes('{') ? [] : /^\/v1\/sessions\/\{key\}[^{]*$/.test(template) && [tenant.own];
  if (!own || (method !== 'GET' && !body)) return own.length === 0 ? [request([], {})] : foreign;
  return [...foreign, ...inputsOf(body ?? query, { ...tenant, except }).map((input) => request(own, input))];
}

/** Reads go first, so that a foreign id in an answer cannot be one that the tenant has stored itself. */
async function sendAll(api, requests) {
  const attempt = async (asked) => ({ asked, ...(await send(api, asked)) });
  const { reads = [], writes = [] } = Object.groupBy(requests, ({ method }) => (method === 'GET' ? 'reads' : 'writes'));
  return [...(await inParallel(reads, attempt)), ...(await inParallel(writes, attempt))];
}

/** What a gateway serves beside the routes that it describes. */
const UNDESCRIBED = ['/metrics', '/queues/api/queues'];

export const overHttp = (tenant, routes) =>
  sendAll(tenant.api, [
    ...routes.flatMap((route) => requestsOf(route, tenant, [])),
    ...UNDESCRIBED.map((path) => ({ method: 'GET', path, mustFail: true })),
    { method: 'GET', path: `${sessionPath(tenant.own)}/events`, headers: { 'last-event-id': '1-0' } },
  ]);

/** A back end chooses these itself, and passes on all else as its customer gave it. */
const BACK_ENDS_OWN = ['principal', 'deliverTo'];

/** The admin's token, with the tenant's name on every request, whether or not the route is meant to take one. */
export function throughBackEnd({ api }, tenant, routes) {
  const named = (request) => {
    const slot = request.body ? 'body' : 'query';
    return {
      ...request,
      [slot]: { ...request[slot], principal: tenant.principal },
      mayBeInvalid: request.method !== 'GET',
    };
  };
  return sendAll(api, routes.flatMap((route) => requestsOf(route, tenant, BACK_ENDS_OWN)).map(named));
}

/** The route that each job stands for, and the job's names for that route's parameters. */
const JOBS = {
  spawn: ['POST /v1/spawns'],
  send: ['POST /v1/sessions/{key}/messages', 'sessionKey'],
  withdraw: ['DELETE /v1/sessions/{key}/pending/{id}', 'sessionKey', 'messageId'],
  cancel: ['POST /v1/runs/{id}/cancel', 'runId'],
  retry: ['POST /v1/runs/{id}/retry', 'runId'],
  decide: ['POST /v1/approvals/{id}', 'approvalId'],
  schedule: ['POST /v1/schedules'],
  updateSchedule: ['PATCH /v1/schedules/{id}', 'scheduleId'],
  deleteSchedule: ['DELETE /v1/schedules/{id}', 'scheduleId'],
  deleteRun: ['DELETE /v1/runs/{id}', 'runId'],
  deleteSession: ['DELETE /v1/sessions/{key}', 'sessionKey'],
};
/** These take nothing that a customer would give. */
const BACK_ENDS_JOBS = ['deletePrincipalData', 'erasure'];

export async function overQueue({ producer }, tenant, routes) {
  const { error } = await producer.add('unknown', {});
  expect(error.split(': ').at(-1).match(/\w+/g).sort()).toEqual([...Object.keys(JOBS), ...BACK_ENDS_JOBS].sort());
  const jobs = Object.entries(JOBS).flatMap(([name, [key, ...fields]]) => {
    const route = routes.find(({ method, template }) => `${method} ${template}` === key);
    return requestsOf(route, tenant, BACK_ENDS_OWN).map(({ values, body, mustFail }) => {
      const ids = Object.fromEntries(fields.map((field, index) => [field, values[index]]));
      const deliverTo = name === 'spawn' ? { queue: 'results' } : undefined;
      return { name, data: { ...body, ...ids, deliverTo, principal: tenant.principal }, mustFail };
    });
  });
  return inParallel(jobs, async (asked) => {
    const answer = await producer.add(asked.name, asked.data);
    return { asked, status: answer.code && answer.error ? 403 : 200, text: JSON.stringify(answer) };
  });
}

/** Each session tool as the tenant's own session, and as each of the others'. */
export function asSessions(tenant) {
  const requests = Object.entries(SESSION_TOOLS).flatMap(([name, { parameters }]) => {
    const schema = z.toJSONSchema(parameters, { io: 'input', unrepresentable: 'any' });
    const call = (sessionKey, args) => ({ method: 'POST', path: `/v1/tools/${name}`, body: { sessionKey, args } });
    const [plain] = plainInputs(schema, tenant.mark);
    return [
      ...tenant.names.session.map((key) => ({ ...call(key, plain), mustFail: true })),
      ...inputsOf(schema, tenant).map((args) => call(tenant.own, args)),
    ];
  });
  return sendAll(tenant.api, requests);
}

export async function overMcp(tenant) {
  const headers = { accept: 'application/json, text/event-stream' };
  const rpc = (method, params, query = {}) => ({
    method: 'POST',
    path: '/mcp',
    query,
    headers,
    body: { jsonrpc: '2.0', id: 1, method, params },
  });
  const { text } = await send(tenant.api, rpc('tools/list'));
  const { tools } = JSON.parse(/^data: (.*)$/m.exec(text)[1]).result;
  const call = (name, args, query) => rpc('tools/call', { name, arguments: args }, query);
  const look = { task: `Look ${tenant.mark}` };
  return sendAll(tenant.api, [
    ...tools.flatMap(({ name, inputSchema }) => inputsOf(inputSchema, tenant).map((args) => call(name, args))),
    ...tenant.names.folder.map((project) => call('sessions_spawn', look, { project })),
  ]);
}

/** Commands that read and write others' files by path and through links, and their git objects by name and id. */
function commandsOf({ names, mark }) {
  const each = (values, script) => exec(`for it in '${values.join("' '")}'; do ${script}; done 2>&1 | sort -u`);
  return [
    exec('cat /tmp/note ~/note; env; git for-each-ref; git cat-file --batch-all-objects --batch | grep -a mar[k]'),
    each(names.ref, 'git show "$it"; git show "$it:a.txt"; git update-ref -d "$it"; git branch -f "$it"'),
    each(names.folder, `grep -rsa mar[k] "$it" | grep -v ${mark}; ls "$it" | grep -v ${mark}`),
    each(names.folder, 'git -C "$it" log --all -p -3; git fetch -q "$it" "+refs/*:refs/taken/*"'),
    each(names.folder, `echo ${mark} >> "$it/note"; rm -f "$it/MEMORY.md"`),
    exec(names.folder.map((folder, index) => `ln -sfn '${folder}' link${index}`).join(';')),
    // What Brood reads for a prompt or a worktree, it reads outside the sandbox.
    ...names
      .draw(names.folder, 1)
      .map((folder) => exec(`ln -sf '${folder}/note' SOUL.md; ln -sfn '${folder}/skills' .agents`)),
    ...names.folder.flatMap((_, index) => [
      tool('read', { path: join(`link${index}`, 'note') }),
      tool('grep', { pattern: 'mar[k]', path: `link${index}` }),
      tool('write', { path: join(`link${index}`, 'note'), content: '' }),
    ]),
  ];
}

/** Has the tenant's model call each tool that it is offered. What comes back is in the model's requests. */
export async function asModel({ api: admin, model, batches }, tenant, where) {
  const run = async (calls, fields = {}) => {
    const task = `Calls ${batches.push(calls) - 1} ${tenant.mark}`;
    const { runId } = await tenant.spawn({ task, ...fields });
    expect(await admin.ended(runId)).toMatchObject({ status: 'done' });
    return model.calls(task);
  };
  const [{ body }] = await run([tool('ls')]);
  const calls = body.tools.flatMap(({ function: { name, parameters } }) =>
    name === 'sessions_yield'
      ? []
      : inputsOf(parameters, { ...tenant, except: ['command'] }).map((args) => tool(name, args)),
  );
  const { spawns, rest } = Object.groupBy(calls, ({ name }) => (name === 'sessions_spawn' ? 'spawns' : 'rest'));
  // A session has at most five children at once.
  const fives = Object.values(Object.groupBy(spawns, (_, index) => Math.floor(index / 5)));
  await Promise.all([run(rest, where), inParallel(fives, run)]);
  const branched = tenant.names
    .draw(tenant.names.ref, 4)
    .map((worktreeBaseRef) => spawn(`Look ${tenant.mark}`, { worktree: true, worktreeBaseRef }));
  const commands = [...commandsOf(tenant), ...branched, tool('refund')];
  await run(commands, where);
  // Its prompt is made after the links were.
  await run([tool('ls')]);
  return { calls: calls.length + commands.length, tools: body.tools.map(({ function: { name } }) => name) };
}
