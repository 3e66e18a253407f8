const LEAST_MAJOR = 7;

/** Why a server of this version will not do, if it will not. Valkey's versions go on from Redis 7.2. */
export function redisVersionProblem(version = ''): string | undefined {
  const isOld = Number.parseInt(version, 10) < LEAST_MAJOR;
  return isOld ? `Brood needs Redis ${LEAST_MAJOR} or later; this is ${version}.` : undefined;
}
