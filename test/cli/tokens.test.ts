import { expect, test } from 'vitest';
import { startWorld } from '../support/world.ts';
import { cliIn, failure } from './processes.ts';

test('an admin caps a principal and rotates its token, and the audit log says so', async () => {
  const { brood, json } = await cliIn(await startWorld());
  const first = await json(['token', 'create', 'acme', '--expires', '+90d']);
  expect((first.expiresAt - first.createdAt) / 86_400_000).toBeCloseTo(90);

  expect(await brood(['budget', 'acme', '--max-usd', '50'])).toMatchObject(failure('--per'));
  expect((await brood(['budget', 'acme', '--max-usd', '50', '--per', 'month'])).stdout).toMatch(/usd\s+50\.0000/);

  const { stdout, stderr } = await brood(['token', 'rotate', 'acme', '--overlap', '0']);
  expect(stderr).toContain('no longer works');
  const own = (token) => brood(['budget', '--json'], { env: { BROOD_TOKEN: token } });
  expect(await own(first.token)).toMatchObject(failure('replaced'));
  expect(JSON.parse((await own(stdout.trim())).stdout)).toMatchObject({ principal: 'acme', left: { usd: 50 } });

  const audit = await brood(['audit', '--since', '1h', '-n', '1']);
  expect(audit.stdout.trim().split('\n').at(-1)).toMatch(/admin\s+ok\s+POST \/v1\/tokens\/:name\/rotate\s+acme$/);
});

test('an admin gives rights to a name that has no token, and spawns for it', async () => {
  const world = await startWorld();
  const { brood, json } = await cliIn(world);
  const set = await json(['token', 'set', 'acme', '--tool', 'crm__*,lookup', '--queue', 'acme-*', '--agent', 'main']);
  expect(set).toMatchObject({ tools: ['crm__*', 'lookup'], deliverTo: [{ queue: 'acme-*' }], agents: ['main'] });
  expect(await json(['token', 'set', 'acme', '--unset', 'tools'])).not.toHaveProperty('tools');
  expect((await brood(['token', 'ls'])).stdout).toMatch(/acme\s+no token/);

  const { runId } = await json(['spawn', 'Work', '--principal', 'acme']);
  expect(await world.api.run(runId)).toMatchObject({ principal: 'acme' });
});
