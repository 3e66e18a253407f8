import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openHistory } from '@brood/history';
import { sql } from 'kysely';
import { expect, onTestFinished, test } from 'vitest';
import { openSqlite } from '../../packages/history/src/sqlite.ts';
import { testDatabase } from './database-contract.ts';
import { testSearch } from './search-contract.ts';

async function emptyLocation() {
  const folder = await mkdtemp(join(tmpdir(), 'brood-history-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  return { file: join(folder, 'history.db') };
}

testDatabase(emptyLocation);
testSearch(emptyLocation, 700);

test('a database of an earlier schema gets the tables and indexes that it lacks, and keeps its id', async () => {
  const location = await emptyLocation();
  const open = () => openHistory(location).then(({ id, close }) => close().then(() => id));
  const id = await open();
  const { writer, close } = openSqlite(location.file);
  onTestFinished(close);
  const run = async (statement) => (await sql.raw(statement).execute(writer)).rows;
  const listNames = () => run('select name from sqlite_schema order by name');
  const names = await listNames();
  for (const change of ['drop index runs_by_end', 'drop table answers', 'update meta set version = 1'])
    await run(change);

  expect(await open()).toBe(id);
  expect(await listNames()).toEqual(names);
});
