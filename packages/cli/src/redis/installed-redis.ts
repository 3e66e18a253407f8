import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { redisVersionProblem } from '@brood/store/redis-version';

const KEYRING = '/usr/share/keyrings/redis-archive-keyring.gpg';
/** From Redis's own packages, since Ubuntu 22.04 has only 6.0. */
const INSTALL_WITH_APT = [
  'sudo apt-get install -y lsb-release curl gpg',
  `curl -fsSL https://packages.redis.io/gpg | sudo gpg --yes --dearmor -o ${KEYRING}`,
  `sudo chmod 644 ${KEYRING}`,
  `echo "deb [signed-by=${KEYRING}] https://packages.redis.io/deb $(lsb_release -cs) main" | sudo tee /etc/apt/sources.list.d/redis.list`,
  'sudo apt-get update',
  'sudo apt-get install -y redis',
].join(' && ');

const ADVICE = `Name another with --redis or REDIS_URL, or install a current Redis or Valkey. On Debian or Ubuntu, run: ${INSTALL_WITH_APT}`;

/** Why the `redis-server` on the PATH cannot be the private Redis and what to do about it, or undefined if it can. */
export function installedRedisProblem(): Promise<string | undefined> {
  return promisify(execFile)('redis-server', ['--version']).then(
    ({ stdout }) => {
      const problem = redisVersionProblem(/\bv=(\S+)/.exec(stdout)?.[1]);
      return problem && `redis-server is too old: ${problem} ${ADVICE}`;
    },
    ({ code }) => `cannot run redis-server (${code}). ${ADVICE}`,
  );
}
