// One back end serves two customers, each in a workspace of its own, with no token for either.
//
//   BROOD_REDIS_URL=<the producer's URL from `brood info`> node examples/serve-customers.ts
import { Brood } from 'brood/client';

const customers = [
  { principal: 'acme', fact: 'We ship anvils on Mondays.' },
  { principal: 'globex', fact: 'We ship lasers on Fridays.' },
];

const redis = process.env.BROOD_REDIS_URL;
if (!redis) throw new Error("Set BROOD_REDIS_URL to the producer's URL from `brood info`.");
const brood = new Brood({ redis });
const day = new Date().toISOString().slice(0, 10);

async function serve({ principal, fact }: (typeof customers)[number]): Promise<void> {
  // Both customers use the same key and the same file name, and neither gets the other's.
  await brood.run({ principal, task: `Save this in notes.md: ${fact}`, idempotencyKey: `save-${day}` });
  const answer = await brood.run({ principal, task: 'Read notes.md, and say what we ship.' });
  console.log(`${answer.principal}: ${answer.result}`);
}

await Promise.all(customers.map(serve)).finally(() => brood.close());
