import { join } from 'node:path';
import Database from 'libsql';
import { expect } from 'vitest';

/** Waits until a run, or a session by its key, has left Redis. */
export const moved = ({ redis }, id) =>
  expect.poll(() => redis.exists(`{brood}:run:${id}`, `{brood}:session:${id}`)).toBe(0);

/** Waits until nothing is left to move. */
export const allMoved = ({ redis }) => expect.poll(() => redis.exists('{brood}:moves', '{brood}:moving')).toBe(0);

/** Runs a statement on a world's SQLite file. */
export function inSqlite({ dataDir }, sql, parameters = []) {
  const db = new Database(join(dataDir, 'history.db'), { timeout: 10_000 });
  try {
    return db.prepare(sql).all(parameters);
  } finally {
    db.close();
  }
}
