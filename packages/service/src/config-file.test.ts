import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { loadConfig } from './config-file.ts';
import { secretPaths, secretValues } from './secrets.ts';

const env = { ANTHROPIC_API_KEY: 'key-from-the-environment' };
let cwd: string;
let file: string;

beforeEach(async () => {
  cwd = await mkdtemp(join(tmpdir(), 'brood-config-'));
  file = join(cwd, 'brood.json5');
  return () => rm(cwd, { recursive: true });
});

async function load(text) {
  await writeFile(file, text);
  return loadConfig(undefined, { env, cwd });
}

test('needs no file, unless one was asked for', async () => {
  expect((await loadConfig(undefined, { env, cwd })).file).toBeUndefined();
  await expect(loadConfig('brood.json5', { env, cwd })).rejects.toThrow(`${file}: cannot read`);
});

test('reads a file with a byte order mark, CRLF and comments like a clean one', async () => {
  const clean = await load('{"executor": {"slots": 7}}');
  expect(clean.config.executor.slots).toBe(7);
  expect(await load('\uFEFF// заметка\r\n{\r\n  executor: { slots: 7, },\r\n}\r\n')).toEqual(clean);
});

test('an error gives the file, the place and the cause', async () => {
  await expect(load('{\r\n  a: 1\r\n  b: 2 }')).rejects.toThrow(`${file}:3:3: not valid JSON5: unexpected "b"`);
  await expect(load('{ executor: { slotz: 7 } }')).rejects.toThrow(/brood\.json5: .*slotz/s);
});

test.for([
  ['{\n tools: { deny: ["exec"] },\n tools: {} }', '3:2: the key "tools" is given twice, first on line 2'],
  ['{ tools: { deny: ["exec"], "d\\u0065ny": [] } }', '1:28: the key "deny" is given twice;'],
])('a key that is given twice is refused: %j', ([text, message]) =>
  expect(load(text)).rejects.toThrow(`${file}:${message}`),
);

test.for(['latin1', 'utf16le'])('a file in %s is refused by name', (encoding) =>
  expect(load(Buffer.from(`${encoding === 'latin1' ? '' : '\uFEFF'}{} // café`, encoding))).rejects.toThrow(
    `${file}: cannot read the configuration file: it is not UTF-8`,
  ),
);

test("finds the secrets of a configuration, and every workspace's .env", async () => {
  const loaded = await load(`{ agents: { defaults: { workspace: 'a' }, entries: { other: { workspace: 'b' } } } }`);
  const cloud = { AWS_SESSION_TOKEN: 'session-token', GOOGLE_APPLICATION_CREDENTIALS: '/key.json', HOME: '/home/a' };
  expect(secretValues(loaded, cloud)).toEqual(expect.arrayContaining([env.ANTHROPIC_API_KEY, 'session-token']));
  expect(secretPaths(loaded, '/data', cloud)).toEqual(expect.arrayContaining(['/key.json', '/home/a/.aws']));
  expect(secretPaths(loaded, '/data', {})).toEqual(
    expect.arrayContaining([
      '/data',
      '/run/secrets',
      file,
      ...['.env', 'a/.env', 'b/.env'].map((path) => join(cwd, path)),
    ]),
  );
});
