// The last step of setup.js, under Node 24: the checks of Redis and the sandbox that `brood up` and `brood doctor` make.
import { installedRedisProblem } from '../packages/cli/src/redis/installed-redis.ts';
import { sandboxProblem } from '../packages/machines/src/local/bubblewrap.ts';

const [redis, sandbox] = await Promise.all([installedRedisProblem(), sandboxProblem()]);
for (const problem of [sandbox, redis]) if (problem) console.error(`setup: ${problem}\n`);
// Brood runs without a sandbox, refusing commands, and needs no Redis here if it is given another.
if (redis && !process.env.REDIS_URL && !process.env.REDIS_URL_FILE) process.exitCode = 1;
