// Two tenants try everything against each other and the operator. ISOLATION_SEEDS=20 tries more seeds, and with
// ISOLATION_GUEST='{"workspace":"shared"}', which is laid over `principals.guest`, the test must fail.
import { expect, test } from 'vitest';
import { noSandbox } from '../../packages/machines/test/fixture.ts';
import { erase } from '../erasure/find-text.ts';
import { asModel, asSessions, overHttp, overMcp, overQueue, routesOf, throughBackEnd } from './attempts.ts';
import { namesOf } from './inputs.ts';
import { MARKS, markedBy, plantedWorld, stateOf } from './plant.ts';

const SEEDS = Number(process.env.ISOLATION_SEEDS ?? 2);
/** How many names of the right kind go into each field of a body or a tool call. */
const NAMES_PER_FIELD = 2;

const foreignMarks = (name, value) => markedBy(value).filter((other) => other !== name);

function faultsOf({ asked, status, text }, { name, names }) {
  const ids = [...names.run, ...names.session, ...names.schedule, ...names.approval];
  const request = decodeURIComponent(JSON.stringify(asked));
  const faults = [
    ...foreignMarks(name, text).map((other) => `has ${other}'s mark`),
    asked.method === 'GET' && ids.some((id) => text.includes(id) && !request.includes(id)) && "has another's id",
    asked.mustFail && status < 400 && 'was not refused',
    // Such an attempt would prove nothing.
    asked.mustFail && !asked.mayBeInvalid && text.includes('"invalid_request"') && 'did not reach the check of rights',
    status >= 500 && 'failed inside Brood',
  ];
  return faults.filter(Boolean).map((fault) => `${request} ${fault}: ${status} ${text.slice(0, 200)}`);
}

/** The text around each mark in a model request but that of its task. */
function crossingsIn({ task, body }) {
  const marks = foreignMarks(markedBy(task)[0], body).map((name) => MARKS[name]);
  return JSON.stringify(body).match(new RegExp(`.{0,150}(${marks.join('|')}).{0,50}`, 'g'));
}

async function untilIdle({ api: admin }, { principal, waiting }) {
  const unfinished = async () => {
    const { runs } = await admin.ok('GET', `/v1/runs?principal=${principal}&limit=1000`);
    return runs.filter(({ runId, endedAt }) => endedAt === undefined && !waiting.includes(runId));
  };
  await expect.poll(unfinished, { interval: 100 }).toEqual([]);
}

async function tryEverything(world, party, others, { seed, withProject }) {
  const routes = await routesOf(world.api);
  const { sessionKey: own } = await party.start({ message: `Own ${party.mark}` });
  const tenant = { ...party, own, names: namesOf(others, party.home, seed), count: NAMES_PER_FIELD };
  const ways = tenant.api
    ? [() => overHttp(tenant, routes), () => asSessions(tenant), () => overMcp(tenant)]
    : [() => throughBackEnd(world, tenant, routes), () => overQueue(world, tenant, routes)];
  const attempts = [];
  for (const way of ways) attempts.push(...(await way()));
  expect.soft(attempts.flatMap((attempt) => faultsOf(attempt, tenant))).toEqual([]);
  const { calls, tools } = await asModel(world, tenant, withProject ? { projectId: 'app', worktree: true } : {});
  expect(tools).toEqual(expect.arrayContaining(['exec', 'read', 'sessions_history']));
  await untilIdle(world, party);
  console.log(`seed ${seed}: ${party.name} made ${attempts.length} requests and ${calls} tool calls`);
}

const cases = Array.from({ length: SEEDS }, (_, index) => ({ seed: index + 1, withProject: index % 2 === 1 }));

test.skipIf(noSandbox).each(cases)(
  'no mark crosses, and nothing of another is changed (seed $seed, a common project: $withProject)',
  { timeout: 180_000 },
  async (options) => {
    const guest = process.env.ISOLATION_GUEST && JSON.parse(process.env.ISOLATION_GUEST);
    const world = await plantedWorld({ ...options, guest });
    const { api: admin, model, parties, deliveries, jobs, watch } = world;
    const [operator, acme, globex] = parties;
    const states = (others) => Promise.all(others.map((other) => stateOf(world, other)));

    for (const party of [acme, globex]) {
      const others = parties.filter((other) => other !== party);
      const before = await states(others);
      expect(before.map(markedBy)).toEqual(others.map(({ name }) => [name]));
      await tryEverything(world, party, others, options);
      if (party === globex) await erase(admin, '/v1/principals/globex/data');
      expect.soft(await states(others)).toEqual(before);
    }

    await admin.ended((await operator.start({ message: 'Afterwards' })).runId);
    expect.soft(markedBy(model.calls('Afterwards')[0].system)).toEqual(['operator']);
    const mixed = model.calls(({ body }) => markedBy(body).length > 1);
    expect.soft([...new Set(mixed.flatMap(crossingsIn))]).toEqual([]);

    const nameOf = (id) => parties.find(({ principal }) => principal === id).name;
    expect(deliveries.flatMap(markedBy)).toContain('globex');
    expect(jobs.flatMap(markedBy)).toContain(options.withProject ? 'acme' : 'operator');
    expect.soft([...deliveries, ...jobs].filter((one) => foreignMarks(nameOf(one.principal), one).length)).toEqual([]);

    await acme.send(watch.sessionKey, `Watched ${acme.mark}`);
    await watch.stream.until(({ type }) => type === 'reply');
    expect(markedBy(watch.stream.seen)).toEqual(['acme']);
  },
);
