// The simulation's store is a model. Here its commits go to both the model and Redis, which must agree after each one.
import { randomUUID } from 'node:crypto';
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Change, isPeriodAccountId } from '@brood/shared';
import { Claim, Store } from '@brood/store';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startRedis } from '../support/redis.ts';
import { variantOf } from './settings.ts';
import { TURNS } from './store/agendas.ts';
import { Database } from './store/database.ts';
import { readersOf } from './store/reading.ts';
import { simulate } from './world.ts';

const MAX_SEEDS = 2000;
/** Work items are held for so many commits, so that some are asked for again meanwhile. */
const HOLD_COMMITS = 3;
/** Seeds are replayed until, between them, they have had all of these. */
const WANTED = [
  ...['claim', 'record', 'mail', 'cap', 'answered'],
  ...['append', 'dropTranscript', 'schedule', 'deschedule', 'enqueue', 'dropTimer', 'post', 'consume', 'expectMail'],
  ...[
    'setWakeThreshold',
    'clearWakeThreshold',
    'awaitRuns',
    'count',
    'addToLedger',
    'watchLedger',
    'leaveAccount',
    'dropCounters',
    'expectIdle',
    'dropEntries',
    'dropAnswer',
    'restoreRun',
    'restoreSession',
  ],
  ...['expectBacklog', 'send', 'sent', 'answer', 'a full lane', 'ordered outbounds'],
];
const nothing = () => {};

let server: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  server = await startRedis();
});
afterAll(() => server.stop());

async function record(seed) {
  const [commits, features] = [[], new Set()];
  const onCommit = (db, commit, claim, { conflict }) => {
    commits.push({ commit, claim, isStale: conflict === 'claim' });
    for (const feature of conflict ? [conflict] : commit.effects.map(({ type }) => type)) features.add(feature);
    if (db.agendas.lanes.values().some(({ waiting }) => waiting.length > 1)) features.add('a full lane');
    if (db.orderedOutbounds.values().some((waiting) => waiting.length > 1)) features.add('ordered outbounds');
  };
  await simulate(seed, { onCommit, onBatch: (batch) => commits.push({ batch }) });
  return { commits, features };
}

/** Takes all the work that there is, and holds it. Virtual time lies in the past, so every timer is due. */
async function realSide(store, agendas) {
  const held = new Map();
  let taken = [];
  const work = (claim) => {
    taken.push(claim.member);
    return new Promise((release) => held.set(`${claim.token} ${claim.member}`, { claim, release }));
  };
  const consumers = await Promise.all(agendas.map((agenda) => store.consume(agenda, { slots: 1000, work })));
  const release = async (matches) => {
    for (const { claim, release } of held.values()) if (matches(claim)) release();
    await nextTurn();
  };
  return {
    claimOn: (member) => [...held.values()].findLast(({ claim }) => claim.member === member)?.claim,
    releaseWorkItems: () => release(({ agenda }) => agenda !== TURNS),
    async takeAll() {
      do await store.fleet.tick();
      while (Object.values(store.fleet.depths).some(Boolean));
      // The last reply may have come in one batch with the claims.
      await nextTurn();
      const members = taken.sort();
      taken = [];
      return members;
    },
    async stop() {
      const stopped = consumers.map((consumer) => consumer.stop());
      await release(() => true);
      await Promise.all(stopped);
    },
  };
}

function modelSide({ agendas }) {
  const token = 'model:1';
  return {
    claimOn: (member) => ({ agenda: TURNS, member, token }),
    releaseWorkItems() {
      for (const [agenda, { held }] of agendas.byName)
        if (agenda !== TURNS) for (const member of held.keys()) agendas.release({ agenda, member, token });
    },
    /** What a commit makes ready is taken at once, and timers fire at the next heartbeat. */
    takeAll() {
      const take = () => {
        const ready = [...agendas.byName].flatMap(([agenda, { ready }]) =>
          [...ready].map((member) => [agenda, member]),
        );
        for (const [agenda, member] of ready) agendas.take(agenda, member, token);
        return ready.map(([, member]) => member);
      };
      const first = take();
      agendas.fireTimers(Number.POSITIVE_INFINITY);
      return [...first, ...take()].sort();
    },
  };
}

/** All that can be read about what a commit names. */
async function observe({ records, indexes, transcripts, budgets }, { runs, sessions, effects }) {
  const ids = async (found) => (await found).map(({ id }) => id).sort();
  const ofMailbox = (name) => [records.inbox(name), records.mailWeight(name)];
  const ofSession = (key) => [
    records
      .session(key)
      .then(async (session) => session && [session, await transcripts.read(session, session.contextFrom)]),
    ids(indexes.activeRuns(key)),
    ids(indexes.undeliveredRuns(key)),
    ids(indexes.controlledRuns(key, 0)),
    indexes.hasWorkBelow(key),
  ];
  const ofRun = ({ id, spec }) => [
    records.run(id),
    records.pendingResults(spec.requester.runId ?? id),
    indexes.backlog(spec.authority.principal.id),
    ...ofMailbox(id),
    ...[spec.sessionKey, ...spec.ancestors].flatMap(ofSession),
  ];
  const ofEffect = ({ mailbox, accountId, sessionKey, counter, only, once, outbound, outboundId = outbound?.id }) => [
    ...(mailbox ? ofMailbox(mailbox) : []),
    accountId && (isPeriodAccountId(accountId) ? budgets : records).ledger(accountId),
    sessionKey && records.count(sessionKey, counter ?? only ?? 'children'),
    once && records.answer(once),
    outboundId && records.outbound(outboundId),
  ];
  return Promise.all([
    ...runs.flatMap(({ before }) => ofRun(before)),
    ...sessions.flatMap(({ before }) => ofSession(before.key)),
    ...effects.flatMap(ofEffect),
  ]);
}

async function changeOf(store, { runs, sessions, effects, now, departuresSeen }) {
  const change = new Change(store.config, now, randomUUID, departuresSeen);
  // What was read from the history database has been brought back, by a commit that is replayed too.
  const inRedis = ({ before, after }) => {
    const unmarked = { ...before, inHistory: undefined };
    return { before: unmarked, after: after === before ? unmarked : after };
  };
  for (const revision of runs) change.runs.set(revision.before.id, inRedis(revision));
  for (const revision of sessions) change.sessions.set(revision.before.key, inRedis(revision));
  // The model's answers never expire.
  for (const effect of effects)
    change.add(effect.type === 'dropAnswer' ? { ...effect, ...(await store.moves.answer(effect.key)) } : effect);
  return change;
}

async function replay(seed, commits, redis, dataDir) {
  const { config } = await variantOf(seed);
  await mkdir(dataDir);
  const log = { debug: nothing, info: nothing, warn: nothing, error: nothing };
  const connect = (name) => Store.connect({ url: server.url, name, log, config, dataDir });
  // A store remembers what it has committed, so another one shows what Redis really holds.
  const [store, witness] = [await connect('replay'), await connect('witness')];
  const db = new Database({ onReady: nothing, onTimer: nothing, onRevoked: nothing });
  const readers = readersOf(db, async (look) => look());
  const [real, model] = [await realSide(store, [...db.agendas.byName.keys()]), modelSide(db)];
  try {
    for (const [place, { commit, claim, isStale, batch }] of commits.entries()) {
      const where = `seed ${seed}, commit ${place}`;
      if (batch) {
        const answers = batch.answers.map((answer) => ({ ...answer, expiresAt: Number.MAX_SAFE_INTEGER }));
        await store.history.write(0, { ...batch, answers });
        db.history.write(0, batch);
        continue;
      }
      const change = await changeOf(store, commit);
      const claimOf = (side) => {
        if (isStale) return new Claim(claim.agenda, claim.member, 'nobody:1', undefined);
        return claim?.agenda === TURNS ? side.claimOn(claim.member) : undefined;
      };
      const told = ({ conflict, unread }) => conflict ?? (claim?.agenda === TURNS ? unread : 'applied');
      expect(told(db.commit(commit, claimOf(model))), where).toBe(told(await store.commit(change, claimOf(real))));
      const [due, state] = await Promise.all([real.takeAll(), observe(witness, commit)]);
      // How often the mover is asked depends on when heartbeats fall, so its queue is compared instead.
      const withoutMover = (members) => members.filter((member) => member !== 'move all');
      expect(withoutMover(model.takeAll()), where).toEqual(withoutMover(due));
      // Only once the timers have fired, or one of them would race the release of its own work item.
      if (place % HOLD_COMMITS === 0) {
        await Promise.all([real.releaseWorkItems(), model.releaseWorkItems()]);
        expect(withoutMover(model.takeAll()), where).toEqual(withoutMover(await real.takeAll()));
      }
      const queued = await redis.zrange('{brood}:moves', 0, '-1');
      expect([...db.moves.due.keys()].sort(), where).toEqual(queued.sort());
      expect(await observe(readers, commit), where).toEqual(state);
    }
  } finally {
    await real.stop();
    await Promise.all([store.close(), witness.close()]);
  }
}

test('the simulated store agrees with Redis on conflicts, records, mail, sums and due work', async () => {
  const dataDir = await mkdtemp(join(tmpdir(), 'brood-replay-'));
  const redis = new Redis(server.url);
  onTestFinished(() => Promise.all([redis.quit(), rm(dataDir, { recursive: true })]));
  let missing = new Set(WANTED);
  for (let seed = 1; missing.size > 0 && seed <= MAX_SEEDS; seed++) {
    const { commits, features } = await record(seed);
    if (missing.isDisjointFrom(features)) continue;
    missing = missing.difference(features);
    await redis.flushall();
    await replay(seed, commits, redis, join(dataDir, String(seed)));
  }
  expect([...missing]).toEqual([]);
});
