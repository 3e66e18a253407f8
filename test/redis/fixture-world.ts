import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { openHistory } from '@brood/history';
import { DAY_MS } from '@brood/shared';
import { prepareWorld } from '../support/world.ts';
import { KEEP_FOR_A_CENTURY } from './mid-flight.ts';

/** A world with a fixture's data, in which Brood has not been started. */
export async function worldOf(name, config = {}) {
  const world = await prepareWorld({ config: { ...KEEP_FOR_A_CENTURY, ...config } });
  const { redis, dataDir } = world;
  const stored = await readFile(join(import.meta.dirname, `../fixtures/${name}.jsonl`), 'utf8');
  // A pause lasts a day, and has to outlast the fixture's age.
  const pauseEnd = /message\\",\\"deadline\\":(\d+)/.exec(stored)?.[1];
  const fixture = pauseEnd ? stored.replaceAll(pauseEnd, String(Date.now() + DAY_MS)) : stored;
  const [{ runs }, ...lines] = fixture
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  await mkdir(dataDir, { recursive: true, mode: 0o700 });
  const parts = lines.filter(({ table }) => table);
  if (parts.length > 0) {
    const database = await openHistory({ file: join(dataDir, 'history.db') });
    await database.load(ReadableStream.from(parts)).finally(() => database.close());
  }
  for (const { redis: command, file, text } of lines) {
    if (command) await redis.call(...command);
    else if (file) {
      await mkdir(dirname(join(dataDir, file)), { recursive: true, mode: 0o700 });
      await writeFile(join(dataDir, file), text);
    }
  }
  // Spares the wait in which the processes of another server could come back.
  await redis.del('{brood}:server');
  return { ...world, runs };
}
