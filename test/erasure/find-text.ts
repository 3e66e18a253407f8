// Looks for a text in everything that Brood stores, without Brood's help.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join, relative } from 'node:path';
import pg from 'pg';

const READ_WHOLE = {
  string: (key) => ['GET', key],
  hash: (key) => ['HGETALL', key],
  list: (key) => ['LRANGE', key, 0, -1],
  set: (key) => ['SMEMBERS', key],
  zset: (key) => ['ZRANGE', key, 0, -1],
  stream: (key) => ['XRANGE', key, '-', '+'],
};

/** Attachments are stored in base64, where a text has one of three forms by its offset. */
function formsOf(text) {
  const encoded = [0, 1, 2].map((offset) => Buffer.from('_'.repeat(offset) + text).toString('base64'));
  return [text, ...encoded.map((form) => form.slice(4, -4))];
}

async function inRedis({ redis }, has) {
  const read = async (key) => {
    const command = READ_WHOLE[await redis.type(key)]?.(key);
    return has(key + JSON.stringify(command && (await redis.call(...command)))) ? [`redis ${key}`] : [];
  };
  return (await Promise.all((await redis.keys('*')).map(read))).flat();
}

/** Another process reads the files, since closing history.db here would drop the locks that Brood's threads hold on it. */
function output(command, args) {
  try {
    return execFileSync(command, args, { encoding: 'latin1', maxBuffer: 1e9, stdio: ['ignore', 'pipe', 'ignore'] });
  } catch (error) {
    return error.stdout;
  }
}

async function onDisk({ folder }, forms, has) {
  const files = output('grep', ['-rlaF', ...forms.flatMap((form) => ['-e', form]), folder]).split('\n');
  const paths = (await readdir(folder, { recursive: true })).map((path) => join(folder, path));
  const gitDirs = paths.filter((path) => existsSync(join(path, 'HEAD')) && existsSync(join(path, 'objects')));
  const objectsOf = (gitDir) => output('git', ['--git-dir', gitDir, 'cat-file', '--batch-all-objects', '--batch']);
  return [
    ...[...files.filter(Boolean), ...paths.filter(has)].map((path) => `file ${relative(folder, path)}`),
    ...gitDirs.filter((gitDir) => has(objectsOf(gitDir))).map((gitDir) => `objects ${relative(folder, gitDir)}`),
  ];
}

async function inPostgres(connectionString, has) {
  const client = new pg.Client({ connectionString });
  await client.connect();
  const found = [];
  for (const { tablename } of (await client.query("select tablename from pg_tables where schemaname = 'public'")).rows)
    if (has(JSON.stringify((await client.query(`select * from ${tablename}`)).rows))) found.push(`table ${tablename}`);
  await client.end();
  return found;
}

/** The Redis keys, files, repositories and tables that have the text. */
export async function placesOf(world, text, databaseUrl = undefined) {
  const forms = formsOf(text);
  const has = (content) => forms.some((form) => content.includes(form));
  const places = [inRedis(world, has), onDisk(world, forms, has), databaseUrl ? inPostgres(databaseUrl, has) : []];
  return (await Promise.all(places)).flat().sort();
}

/** Deletes over HTTP, and resolves to the erasure once it is done. */
export async function erase(api, path) {
  const { erasureId } = await api.ok('DELETE', path);
  return api.ok('GET', `/v1/erasures/${erasureId}?wait=50`);
}
