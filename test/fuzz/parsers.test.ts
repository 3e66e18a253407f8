import * as shared from '@brood/shared';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseBatch } from '../../packages/cli/src/batch/parse-batch.ts';
import { parseAddress } from '../../packages/store/src/address.ts';
import { anything, damaged, holds, joined, jsonText, mostly, nearly, oneOf, TIMEOUT, text, toJson } from './fuzz.ts';

const { ConfigError, configSchema, LIMITS, Refused, SESSION_TOOLS, spawnSchema } = shared;

/** What `parse` returns, unless it throws an error that `isClear` accepts. */
function unlessRefused(parse, isClear) {
  try {
    return parse();
  } catch (error) {
    if (!isClear(error)) throw error;
  }
}

test('a configuration is resolved, or refused with a configuration error', TIMEOUT, () =>
  holds(1000, nearly(configSchema), (raw) => {
    const resolve = () => shared.resolveConfig(raw, { env: {}, baseDir: '/nowhere' });
    const config = unlessRefused(resolve, (error) => error instanceof ConfigError);
    if (config) expect(config.agents.has('main')).toBe(true);
  }),
);

test('arguments are read or refused, and what was read reads the same again', TIMEOUT, () => {
  const schemas = Object.values(SESSION_TOOLS).map((tool) => tool.parameters);
  const calls = schemas.map((schema) => nearly(schema).map((args) => ({ args, schema: () => schema })));
  return holds(1500, fc.oneof(...calls), ({ args, schema }) => {
    const read = unlessRefused(
      () => shared.argumentsOrRefuse(schema(), args),
      (error) => error instanceof Refused,
    );
    if (read) expect(shared.argumentsOrRefuse(schema(), read)).toEqual(read);
  });
});

test('a git URL that is let through names a listed host, also to a URL parser', TIMEOUT, () => {
  const hosts = { 'git.invalid': { allowHttp: false } };
  const pieces = oneOf('git.invalid', 'other.invalid', '@', ':', '/', '..', '\\', '#', '?', '-', '\n', '%2e', 'a', 'K');
  const good = oneOf('https://git.invalid/a/b.git', 'ssh://git@git.invalid/a', 'git@git.invalid:a/b');
  const start = oneOf('https://', 'http://', 'ssh://git@', 'git@', 'file://', 'ext::', 'https://git.invalid/a');
  const built = fc.tuple(start, joined(pieces, 5)).map((parts) => parts.join(''));
  return holds(2000, fc.oneof(damaged(good), built), (url) => {
    if (typeof shared.gitRemoteOf(hosts, url) === 'string') return;
    const { protocol, host, password } = new URL(url.replace(/^git@(.*?):/i, 'ssh://git@$1/'));
    expect([host.toLowerCase(), password]).toEqual(['git.invalid', '']);
    expect(['https:', 'ssh:']).toContain(protocol);
    expect(url).not.toMatch(/[^\x21-\x7e]|\/\.\.(\/|$)/);
  });
});

test('a Redis URL gives back any password, and a damaged one is refused without it', TIMEOUT, async () => {
  const forms = oneOf(
    'redis://u:PW@h:1/2',
    'redis+sentinel://:PW@a,[::1]:2/name/1',
    'redis+cluster://:PW@a:1,b?family=6',
  );
  await holds(300, fc.tuple(forms, fc.string({ unit: 'binary', minLength: 1 })), ([form, password]) =>
    expect(parseAddress(form.replace('PW', encodeURIComponent(password))).password).toBe(password),
  );
  await holds(1500, damaged(forms.map((form) => form.replace('PW', 'hush'))), (url) => {
    const isClear = ({ message }) => message.startsWith('the Redis URL') && !message.includes('hush');
    const address = unlessRefused(() => parseAddress(url), isClear);
    for (const { host, port } of address?.endpoints ?? []) expect(host !== '' && port < 65_536).toBe(true);
  });
});

test('a name pattern matches what the same regular expression does', TIMEOUT, () => {
  const words = joined(oneOf('a', 'B', '*', '.', '\n', '😀'), 6);
  return holds(2000, fc.tuple(words, words), ([pattern, name]) => {
    const expression = new RegExp(`^${pattern.split('*').map(RegExp.escape).join('.*')}$`, 'is');
    expect(shared.matchesPattern(pattern, name)).toBe(expression.test(name));
  });
});

test('JSON text is too deep exactly when its parsed value is', TIMEOUT, () => {
  const levels = fc.array(fc.option(text), { minLength: LIMITS.nestingDepth - 3, maxLength: LIMITS.nestingDepth + 1 });
  return holds(200, fc.tuple(levels, anything), ([keys, core]) => {
    const json = toJson(keys.reduce((inner, key) => (key === null ? ['[{"\\', inner, {}] : { [key]: inner }), core));
    expect(shared.exceededJsonLimit(json) !== undefined).toBe(shared.nestsTooDeep(JSON.parse(json)));
  });
});

test('a file of tasks gives a request for each, however it was saved, or names a bad line', TIMEOUT, () => {
  const task = jsonText(nearly(spawnSchema)).filter((line) => !/^\s*(#|\/\/|$)|[\r\n]/.test(line));
  const lines = fc.array(mostly(oneOf('{"task":"a"}'), task, 1), { minLength: 1, maxLength: 3 });
  return holds(500, lines, (tasks) => {
    const isClear = ({ message }) =>
      /^(line \d: |it is a JSON array)/.test(message) && !/Cannot (read|convert)|is not a function/.test(message);
    const read = (file) => unlessRefused(() => parseBatch(file, 'b', {}), isClear)?.map(({ request }) => request);
    const requests = read(tasks.join('\n'));
    expect(read(`\ufeff# Tasks\r\n${tasks.join('\r\n\r\n')}\r\n`)).toEqual(requests);
    if (requests) expect(requests).toHaveLength(tasks.length);
  });
});
