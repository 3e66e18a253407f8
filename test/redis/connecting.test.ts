import { Store } from '@brood/store';
import { expect, test } from 'vitest';
import { parseAddress } from '../../packages/store/src/address.ts';
import { FORMAT_VERSION } from '../../packages/store/src/server.ts';
import { freePort } from '../support/redis.ts';
import { prepareWorld } from '../support/world.ts';
import { expectWholeTree, scriptTrees } from './load.ts';
import { BROOD_LOGIN, broodUser, certificates, doctor, startServer } from './servers.ts';

const inspect = (url) => Store.inspect(url, 30_000);

test('a URL names one server, sentinels or a cluster', () => {
  expect(parseAddress('redis://:p%40ss@[::1]/2?family=6')).toMatchObject({
    topology: 'single',
    endpoints: [{ host: '::1', port: 6379 }],
    username: undefined,
    password: 'p@ss',
    db: 2,
    family: 6,
  });
  expect(parseAddress('rediss+sentinel://me:pw@one,two:5000/main/1?sentinel_password=other')).toMatchObject({
    endpoints: [
      { host: 'one', port: 26379 },
      { host: 'two', port: 5000 },
    ],
    sentinel: { name: 'main', password: 'other' },
    password: 'pw',
    db: 1,
    tls: {},
  });
  expect(parseAddress('redis+cluster://one:7000,two:7001/')).toMatchObject({ topology: 'cluster', tls: undefined });
});

test.each([
  ['redis://me:secret/word@host', 'percent-encoded'],
  ['redis://me:secret%@host', 'percent-encoded'],
  ['redis://me:secret@one,two', 'must look like'],
  ['redis://me:secret@host:99999', 'must look like'],
  ['redis+sentinel://me:secret@host', 'must look like'],
  ['redis+cluster://me:secret@host/1', 'cannot choose a database'],
  ['redis://me:secret@host?ssl_ca_certs=ca.crt', 'only these parameters'],
  ['rediss://me:secret@host?ssl_ca_certs=missing.crt', 'cannot be read'],
])('%s is refused, and its password is not repeated', (url, reason) => {
  expect(() => parseAddress(url)).toThrow(reason);
  expect(() => parseAddress(url)).not.toThrow('secret');
});

test('Brood does not start on a Redis that evicts keys, or on data in a later format', async () => {
  const { url } = await startServer(['maxmemory-policy volatile-lru']);
  const { inProcess, redis } = await prepareWorld({ redisUrl: url });
  await expect(inProcess()).rejects.toThrow('evicts keys (maxmemory-policy volatile-lru)');
  expect(await redis.dbsize()).toBe(0);

  await redis.config('SET', 'maxmemory-policy', 'noeviction');
  await (await inProcess(['gateway'])).stop();
  expect(await redis.get('{brood}:format')).toBe(String(FORMAT_VERSION));

  for (const format of [FORMAT_VERSION + 1, 'unheard of']) {
    await redis.set('{brood}:format', format);
    await expect(inProcess()).rejects.toThrow(`holds data in format ${format}`);
  }
});

test('a server of another kind than its URL says is refused, with the right form', async () => {
  const single = await startServer();
  const [replica, node, sentinel] = await Promise.all([
    startServer([`replicaof 127.0.0.1 ${single.port}`]),
    startServer(['cluster-enabled yes', `cluster-port ${await freePort()}`]),
    startServer([], { sentinel: true }),
  ]);

  await expect(inspect(replica.url)).rejects.toThrow('is a replica');
  await expect(inspect(node.url)).rejects.toThrow('redis+cluster://');
  await expect(inspect(sentinel.url)).rejects.toThrow('redis+sentinel://');
  await expect(inspect(`redis+cluster://${single.address}`)).rejects.toThrow('cluster support disabled');
  await expect(inspect(`redis+sentinel://${single.address}/main`)).rejects.toThrow('unknown command');
  await expect(inspect(`redis+sentinel://${sentinel.address}/misspelt`)).rejects.toThrow('No such master');
});

test('Brood works over TLS with a private authority, as a user with only the documented rights', async () => {
  const tls = await certificates();
  const { address, admin } = await startServer([await broodUser()], { tls });
  const url = `rediss://${BROOD_LOGIN}@${address}?${tls.query}`;
  const { launch, model } = await prepareWorld();
  scriptTrees(model);
  const { api, kill } = await launch(undefined, { env: { REDIS_URL: url } });

  await expectWholeTree(api, 'Tree');
  const { runId, childSessionKey } = await api.spawn('Watched', { deliverTo: { queue: 'out' }, cleanup: 'delete' });
  const events = await api.events(childSessionKey);
  (await model.next('Watched')).reply('Done');
  await events.until(({ run }) => run?.status === 'done');
  await api.reaches(runId, { deliveryStatus: 'delivered' });
  await api.ok('DELETE', `/v1/sessions/${childSessionKey}`);
  events.close();
  await kill('SIGTERM');

  // The library announces its version where it may.
  expect((await admin.call('ACL', 'LOG')).filter((entry) => !entry.includes('client|setinfo'))).toEqual([]);
  expect(await doctor(url)).toMatchObject([{ status: 'warn', detail: 'appendfsync cannot be read' }]);
  await expect(inspect(url.replace(/ssl_ca_certs=[^&]*/, ''))).rejects.toThrow('certificate');
  await expect(inspect(url.replace(/&ssl_certfile.*/, ''))).rejects.toThrow('certificate required');
  await expect(inspect(url.replace('word', 'wrong'))).rejects.toThrow('WRONGPASS');
});
