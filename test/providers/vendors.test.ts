import { afterAll, expect, test } from 'vitest';
import { spawn, tool, yieldTurn } from '../support/model.ts';
import { prepareWorld } from '../support/world.ts';
import { useCloudCredentials } from './clouds.ts';
import { STAND_INS, startStandIn, startTokenServer } from './stand-in.ts';

// Azure's library keeps the first token endpoint that it is given.
const tokens = await startTokenServer();
afterAll(tokens.close);

/** It needs escaping and has more bytes than characters, which a request that is joined from parts must get right. */
const LONG = ' Grüße, 世界 🙂 "quoted" \\ $& \n'.repeat(400).trimEnd();

const names = Object.keys(STAND_INS);
const withPrevious = names.map((name, place) => [name, names.at(place - 1)]);

test.each(withPrevious)('%s takes over from %s, then spawns, yields, wakes and compacts', async (name, firstName) => {
  useCloudCredentials(tokens.url);
  const [vendor, firstVendor] = [STAND_INS[name], STAND_INS[firstName]];
  const opening = [{ thought: 'Foreign thought', calls: [tool('ls'), tool('ls')] }];
  const first = await startStandIn(firstVendor, () => opening.shift());
  const steps = [
    { thought: `First thought${LONG}`, calls: [spawn('Count left'), spawn('Count right'), yieldTurn()] },
    { calls: [tool('ls')] },
    { calls: [tool('ls')], inputTokens: 120_000 },
    { thought: 'Later thought', calls: [tool('ls')] },
    { text: 'All counted' },
  ];
  const standIn = await startStandIn(vendor, (raw) => {
    if (raw.includes('Summarise the conversation')) return { text: 'The gist' };
    return raw.includes('Your task follows') ? { text: 'Seven of them' } : steps.shift();
  });
  const world = await prepareWorld();
  // In place of the harness's settings, so that every other is the default.
  world.settings.models = { providers: { ...first.providers, ...standIn.providers } };
  world.settings.agents.defaults.model = { primary: firstVendor.model, fallbacks: [vendor.model] };
  const { api } = await world.inProcess();

  const run = await api.ended((await api.start(`Count everything${LONG}`)).runId);

  expect([...first.refusals, ...standIn.refusals]).toEqual([]);
  expect(run).toMatchObject({ status: 'done', result: 'All counted' });
  const [takenOver, woken, , , compacted, last] = standIn.accepted.filter((raw) => !raw.includes('Your task follows'));
  expect(takenOver).toContain('Working.');
  expect(takenOver).not.toContain('Foreign thought');
  expect(woken.split('Seven of them').length).toBeGreaterThan(2);
  expect(woken).toContain(JSON.stringify(`Count everything${LONG}`).slice(1, -1));
  expect(compacted).toContain('The gist');
  expect(compacted).not.toContain('Seven of them');
  if (vendor.thinksAloud === false) return;
  expect(woken).toContain(JSON.stringify(`First thought${LONG}`).slice(1, -1));
  expect(last).toContain('Later thought');
});
