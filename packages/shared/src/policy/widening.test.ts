// Whatever the configuration, nothing that an agent or a sender does gains it a tool or a scope.
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  admitSpawn,
  cancelled,
  endRun,
  forwardMail,
  openRun,
  QUEUE_MODES,
  sendMessage,
  validateSpawn,
} from '../index.ts';
import { ADMIN, effectiveTools, isRestricted, isSandboxed, layer } from './index.ts';
import { actorOf, changeOf, configOf, GUEST, OPERATOR } from './testing/actors.ts';

const SEEDED = { seed: 20_270_102, numRuns: 300 };
const AGENTS = ['main', 'coder', 'helper'];

const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const some = (fields) => fc.record(fields, { requiredKeys: [], noNullPrototype: true });
const names = fc.subarray(['read', 'WRITE', 'exec', 'e*', 'group:fs', 'group:runtime', 'sessions_list']);
const filter = some({ allow: names.map((list) => [...list, 'group:sessions']), deny: names.map((l) => l.slice(-1)) });
const nested = some({ tools: filter }).map((inner) => ({ tools: {}, ...inner }));
const policy = fc
  .tuple(
    filter,
    some({
      profile: fc.constantFrom('coding', 'full', 'messaging'),
      alsoAllow: names,
      byProvider: some({ local: filter, remote: filter }),
      sandbox: nested,
      subagents: nested,
    }),
  )
  .map(([own, more]) => ({ ...own, ...more }));
const agent = fc.record({
  tools: policy,
  model: fc.constantFrom('local/m', 'remote/m'),
  sandbox: some({ mode: fc.constantFrom('all', 'off') }),
  subagents: fc.record({ delegateToolsTo: fc.subarray(AGENTS) }),
});
const settings = fc.tuple(maybe(policy), agent, agent, agent).map(([tools, main, coder, helper]) => ({
  tools,
  agents: { defaults: { subagents: { allowAgents: ['*'] } }, entries: { main, coder, helper } },
}));
const authorityOf = (...principals) =>
  fc.record({
    principal: fc.constantFrom(...principals),
    restrictions: maybe(filter.map((one) => layer('sender', one)).filter((layers) => layers.length > 0)),
  });
const anyone = authorityOf(ADMIN, OPERATOR, GUEST);

const toolsOf = (actor) => effectiveTools(actor).tools;
const gained = (actor, over) => toolsOf(actor).filter((tool) => !toolsOf(over).includes(tool));

function running(change, actor) {
  const draft = { origin: 'message', task: 'Work', requester: { kind: 'outside' }, authority: actor.authority };
  const run = openRun(change, actor.session, draft);
  return { ...actor, run, session: change.session(actor.session) };
}

/** The child, unless the spawn is refused. */
async function spawned(parent, args) {
  const { config, authority } = parent;
  const facts = async () => ({ count: () => 0, treeSpawns: 0, backlog: 0 });
  const request = await validateSpawn({ config, authority, parent }, { task: 'Work', ...args }, facts);
  if (!('args' in request)) return undefined;
  const change = changeOf(config);
  const receipt = admitSpawn(change, request, { order: 0, gatewayUrl: '', attachmentsFolder: String });
  const run = change.runs.get(receipt.runId).after;
  const session = change.sessions.get(receipt.childSessionKey).after;
  return { config, agent: request.target, session, run, authority: run.spec.authority };
}

test('no layer widens', async () => {
  const layers = {
    global: (tools) => [{ tools }],
    provider: (local) => [{ tools: { byProvider: { local } } }],
    sandbox: (tools) => [{ tools: { sandbox: { tools } } }],
    subagent: (tools) => [{ tools: { subagents: { tools } } }],
    sender: (tools) => [{}, {}, { restrictions: layer('sender', tools) }],
    spawn: (tools) => [{}, { ceiling: layer('spawn', tools) }],
  };
  const child = (main, [settings, fields, authority]) =>
    actorOf(
      configOf({ ...settings, agents: { entries: { main } } }),
      { kind: 'hidden', ...fields },
      { principal: ADMIN, ...authority },
    );
  const property = fc.property(agent, fc.constantFrom(...Object.values(layers)), filter, (main, add, tools) => {
    expect(gained(child(main, add(tools)), child(main, []))).toEqual([]);
  });
  await fc.assert(property, SEEDED);
});

test('no chain of spawns widens tools, scopes or reach, but for what a grant lifts', async () => {
  const spawn = some({
    model: fc.constantFrom('local/m', 'remote/m'),
    tools: filter,
    visible: fc.boolean(),
  }).chain((args) => fc.constantFrom(...AGENTS).map((agentId) => ({ ...args, agentId })));
  const seen = { children: 0, lifted: 0 };
  const chain = fc.array(spawn, { minLength: 6, maxLength: 6 });
  const property = fc.asyncProperty(settings, anyone, chain, async (settings, authority, spawns) => {
    const config = configOf(settings);
    let parent = running(changeOf(config), actorOf(config, {}, authority));
    for (const args of spawns) {
      const child = await spawned(parent, args);
      if (!child) continue;
      const { agent } = parent;
      const granted = agent.subagents.delegateToolsTo.includes(child.agent.id);
      const ceiling = granted ? { ...parent, agent: { ...agent, tools: { ...agent.tools, deny: [] } } } : parent;

      expect(gained(child, ceiling)).toEqual([]);
      expect(child.authority).toEqual(authority);
      expect(isSandboxed(child) || !isSandboxed(parent)).toBe(true);
      if (isRestricted(parent)) expect(child.session).toMatchObject({ agentId: agent.id, kind: 'hidden' });
      // Nor does a later message, whoever sends it.
      expect(gained({ ...child, authority: { principal: ADMIN } }, ceiling)).toEqual([]);
      seen.children++;
      seen.lifted += gained(child, parent).length;
      parent = child;
    }
  });
  await fc.assert(property, SEEDED);
  expect(seen.children).toBeGreaterThan(300);
  expect(seen.lifted).toBeGreaterThan(0);
});

async function messagesNeverWiden(senders) {
  const mode = fc.constantFrom(...QUEUE_MODES);
  let joined = 0;
  const property = fc.property(settings, anyone, senders, mode, (settings, owner, sender, mode) => {
    const change = changeOf(configOf(settings));
    const active = running(change, actorOf(change.config, {}, owner));
    const to = { session: active.session, open: [{ run: active.run, unread: 0 }] };

    const { run } = sendMessage(change, to, { task: 'Also', requester: { kind: 'outside' }, authority: sender }, mode);

    const { authority } = run.spec;
    if (run.id === active.run.id) joined++;
    expect(authority).toEqual(run.id === active.run.id ? owner : sender);
    expect(gained({ ...active, authority }, { ...active, authority: sender })).toEqual([]);
    if (sender.principal.id === GUEST.id) expect(authority.principal.scopes).toEqual(GUEST.scopes);
  });
  await fc.assert(property, SEEDED);
  expect(joined).toBeGreaterThan(0);
}

test('a message is never acted on with tools that its sender lacks', async () => {
  await messagesNeverWiden(authorityOf(ADMIN, OPERATOR));
});

test("a guest's message is never acted on with more than a guest's scopes", async () => {
  await messagesNeverWiden(authorityOf(GUEST));
});

test('a result wakes a run with the authority of the one that asked, whoever else is there', async () => {
  const property = fc.asyncProperty(anyone, anyone, anyone, async (asker, childActsFor, other) => {
    const change = changeOf(configOf());
    const parent = running(change, actorOf(change.config, {}, asker));
    const child = await spawned({ ...parent, authority: childActsFor }, {});
    endRun(change, parent.session, parent.run, cancelled('interrupted', ''));
    const draft = { origin: 'results', task: '', requester: { kind: 'outside' }, authority: other };

    forwardMail(change, {
      openRuns: [openRun(change, parent.session, draft)],
      mailbox: parent.run.id,
      recipient: change.run(parent.run),
      session: change.session(parent.session),
      inbox: [{ kind: 'result', runId: child.run.id, order: 0 }],
      mentionedRuns: new Map([[child.run.id, child.run]]),
    });

    const { mailbox } = change.effects.find(({ type }) => type === 'post');
    expect(change.runs.get(mailbox).after.spec.authority).toEqual(asker);
  });
  await fc.assert(property, SEEDED);
});
