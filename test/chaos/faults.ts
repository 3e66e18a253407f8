// Each fault draws its particulars, and gives what it `holds` (two faults never hold one thing at once), `what` to
// print, and `inject`, which resolves once the fault has healed.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'libsql';
import { signalWithChildren } from '../support/process-tree.ts';
import { LEASE_MS } from './cluster.ts';

const HOUR_MS = 3600_000;
const EXECUTOR = 'run-executor';

const on = (victims, inject) => ({ holds: victims, what: victims.map(({ name }) => name).join(', '), inject });

/** A fault that lasts from `begin` until `end`. */
const spell = (holds, ms, begin, end) => ({
  holds,
  what: [...holds.flatMap(({ name }) => name ?? []), `${ms} ms`].join(', '),
  async inject() {
    await begin();
    await sleep(ms);
    await end();
  },
});

const setting = (holder, key, ms, value) =>
  spell(
    [holder],
    ms,
    () => Object.assign(holder, { [key]: value }),
    () => Object.assign(holder, { [key]: undefined }),
  );

const brief = (random) => random.between(1000, 3000);
const pastLease = (random) => LEASE_MS + random.between(500, 3000);

function freeze(victim, ms) {
  const signal = (name) => () => victim.child.kill(name);
  return spell([victim], ms, () => victim.whenUp().then(signal('SIGSTOP')), signal('SIGCONT'));
}

function fillDisk(disk, holds, random) {
  return spell(
    holds,
    brief(random),
    () => disk.fill(),
    () => disk.free(),
  );
}

function tryToLock(db) {
  try {
    db.exec('begin immediate');
    return true;
  } catch {
    return false;
  }
}

/** Resolves when some process holds the write lock, or none has for two seconds. */
async function whileSqliteIsWritten(disk) {
  const db = new Database(join(disk.path, 'history.db'));
  for (const end = performance.now() + 2000; performance.now() < end && tryToLock(db); await sleep(1))
    db.exec('rollback');
}

const providerThat =
  (trouble) =>
  ({ provider }, random) =>
    setting(provider, 'trouble', brief(random), trouble);

/** Faults of one service, given its replicas. */
const SERVICE_FAULTS = {
  kill(replicas, random) {
    const [victim, downForMs] = [random.pick(replicas), random.between(0, 1500)];
    return on([victim], async () => {
      // It dies at its next script call, which Redis runs and it never hears of.
      await new Promise((resolve) => {
        victim.link.cutting = () => {
          resolve();
          return 'after';
        };
      });
      victim.link.cutting = undefined;
      await victim.restart('SIGKILL', downForMs);
    });
  },

  'kill-all': (replicas) => on(replicas, () => Promise.all(replicas.map((victim) => victim.restart('SIGKILL')))),

  'rolling-restart': (replicas) =>
    on(replicas, async () => {
      for (const victim of replicas) await victim.restart('SIGTERM');
    }),

  freeze: (replicas, random) => freeze(random.pick(replicas), pastLease(random)),

  partition(replicas, random) {
    const victim = random.pick(replicas);
    const silence = (silent) => () => victim.link.silence(silent);
    return spell([victim], pastLease(random), silence(true), silence(false));
  },

  /** As behind a load balancer that has no server: connections open, hear nothing, and close. */
  'stall-handshakes'(replicas, random) {
    const dropAll = (silent) => () => {
      for (const { link } of replicas) {
        link.drop();
        link.silence(silent);
      }
    };
    return spell(replicas, brief(random), dropAll(true), dropAll(false));
  },

  'cut-commits'(replicas, random) {
    const cutting = (how) => () => {
      for (const { link } of replicas) link.cutting = how;
    };
    const sometimes = () => (random.chance(0.15) ? random.pick(['before', 'after', 'after', 'late']) : undefined);
    return spell(replicas, brief(random), cutting(sometimes), cutting(undefined));
  },
};

/** Executors hold the most, so each of those faults is two kinds: one for them, and one for any other service. */
const aimed = Object.entries(SERVICE_FAULTS).flatMap(([kind, fault]) =>
  ['executor', 'other'].map((aim) => [
    `${kind}-${aim}`,
    ({ replicas }, random) => {
      const chosen = random.pick(replicas.filter(({ service }) => (service === EXECUTOR) === (aim === 'executor')));
      return fault(
        replicas.filter(({ service }) => service === chosen.service),
        random,
      );
    },
  ]),
);

export const FAULTS = {
  ...Object.fromEntries(aimed),

  'skew-clocks'({ replicas }, random) {
    const skews = replicas.map(() => random.pick([-1, 1]) * random.pick([0, 5000, 90_000, 3 * HOUR_MS]));
    // Each clock stays wrong until the next such fault, or its process's end.
    const inject = () => replicas.map(({ child }, place) => child.send(skews[place], () => {}));
    return { holds: [], what: `${skews.map((ms) => ms / 1000).join(' ')} s`, inject };
  },

  'kill-redis'({ server }, random) {
    const downForMs = random.pick([0, 500, pastLease(random)]);
    return { holds: [server], what: `${downForMs} ms`, inject: () => server.restart('SIGKILL', downForMs) };
  },

  'freeze-redis': ({ server }, random) => freeze(server, pastLease(random)),

  'flush-scripts': ({ server, redis }) =>
    on([server], async () => {
      for (let times = 0; times < 20; times++) await Promise.all([redis.script('FLUSH'), sleep(50)]);
    }),

  'fill-redis'({ server, redis }, random) {
    const share = random.pick([0.5, 1, 1.05]);
    const limit = (bytes) => redis.config('SET', 'maxmemory', Math.round(bytes));
    const fill = async () => limit(share * /used_memory:(\d+)/.exec(await redis.info('memory'))[1]);
    return spell([server], brief(random), fill, () => limit(0));
  },

  'fill-redis-disk': ({ disks, server }, random) => fillDisk(disks.redis, [server], random),
  'fill-data-disk': ({ disks }, random) => fillDisk(disks.data, [disks.data], random),

  /** SQLite lives in the processes that use it, so its writers die, at a moment when one is in a transaction. */
  'kill-database'({ postgres, replicas, disks }, random) {
    const downForMs = random.pick([0, 500, pastLease(random)]);
    if (postgres)
      return { holds: [postgres], what: `${downForMs} ms`, inject: () => postgres.restart('SIGQUIT', downForMs) };
    const writers = replicas.filter(({ service }) => service === 'completion-announcer');
    const inject = async () => {
      await whileSqliteIsWritten(disks.data);
      await Promise.all(writers.map((victim) => victim.restart('SIGKILL', downForMs)));
    };
    return { ...on(writers, inject), holds: [...writers, disks.data] };
  },

  /** For longer than a read may take. SQLite is locked instead, as by a writer that has frozen. */
  'freeze-database'({ postgres, disks }, random) {
    const ms = random.between(3000, 8000);
    if (postgres) {
      const signal = (name) => () => signalWithChildren(postgres.child, name);
      return spell([postgres], ms, () => postgres.whenUp().then(signal('SIGSTOP')), signal('SIGCONT'));
    }
    const sqlite = {};
    const lock = async () => {
      sqlite.db = new Database(join(disks.data.path, 'history.db'));
      while (!tryToLock(sqlite.db)) await sleep(5);
    };
    return spell([disks.data], ms, lock, () => sqlite.db.exec('rollback'));
  },

  'fill-database-disk': ({ disks, postgres }, random) => fillDisk(disks.database, [postgres ?? disks.data], random),

  'provider-hangs': providerThat('hangs'),
  'provider-throttles': providerThat('throttles'),
  'provider-cuts': providerThat('cuts'),
  'webhook-down': ({ webhook }, random) => setting(webhook, 'down', pastLease(random), true),
};

export const NEED_NAMESPACE = ['fill-redis-disk', 'fill-data-disk', 'fill-database-disk'];
