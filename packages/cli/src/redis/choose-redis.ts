import { readNamedFile } from '../named-file.ts';
import { PrivateRedis } from './private-redis.ts';

export interface ChosenRedis {
  url: string;
  /** Known only for a Redis that Brood set up. */
  producerUrl?: string;
  /** Present when Brood manages the server. */
  server?: PrivateRedis;
}

/** The Redis named by a flag or the environment, else the data folder's private one. */
export async function chooseRedis(asked: string | undefined, dataDir: string, env = process.env): Promise<ChosenRedis> {
  const url = asked || (await readNamedFile('REDIS_URL_FILE', env));
  if (url) return { url, producerUrl: await readNamedFile('BROOD_PRODUCER_URL_FILE', env) };
  const server = await PrivateRedis.join(dataDir);
  return { url: server.url('default'), producerUrl: server.url('producer'), server };
}
