// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the configuration's own references
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { ConfigError, configSchema, findModel, resolveConfig } from './index.ts';

const resolve = (raw, env = {}) => resolveConfig(raw, { env, baseDir: '/project' });
const local = { api: 'openai-completions', baseUrl: 'http://127.0.0.1/v1', models: [{ id: 'm' }] };
const withLocal = (fields) => ({ models: { providers: { local: { ...local, ...fields } } } });
const defaults = (fields) => ({ agents: { defaults: fields } });

test.each([
  [{ agent: {} }, 'unknown key "agent" (did you mean "agents"?)'],
  [
    defaults({ subagents: { maxConcurent: 1 } }),
    'agents.defaults.subagents: unknown key "maxConcurent" (did you mean "maxConcurrent"?)',
  ],
  [withLocal({ baseURL: '' }), 'models.providers.local: unknown key "baseURL" (did you mean "baseUrl"?)'],
  [
    withLocal({ models: [{ id: 'm', context: 1 }] }),
    'models.providers.local.models[0]: unknown key "context" (did you mean "contextWindow"?)',
  ],
  [
    defaults({ model: { primary: 'a/b', fallback: [] } }),
    'agents.defaults.model: unknown key "fallback" (did you mean "fallbacks"?)',
  ],
  [defaults({ model: { primry: 'a/b' } }), 'agents.defaults.model: unknown key "primry" (did you mean "primary"?)'],
  [{ tools: { deny: ['read', 'exec, write'] } }, 'tools.deny[1]: must be one tool or group'],
  [{ tools: { deny: ['ｅｘｅｃ'] } }, 'tools.deny[0]: must be one tool or group'],
  [{ tools: { zzzzzz: 1 } }, /^tools: unknown key "zzzzzz"$/],
  [defaults({ sandbox: { mode: 'on' } }), /^agents.defaults.sandbox.mode: .*"all"\|"non-main"\|"off"/],
  [{ agents: { entries: { 'a:b': {} } } }, 'agents.entries["a:b"]: must be 1 to 64 letters'],
  [{ channels: { chat: {} } }, 'channels.chat.deliverTo: is required'],
])('%j is refused by name', (raw, message) => {
  expect(() => resolve(raw)).toThrow(ConfigError);
  expect(() => resolve(raw)).toThrow(message);
});

test.each([
  [
    { ...withLocal(), ...defaults({ model: 'local/n' }) },
    'agents.defaults.model: no provider offers "local/n" (offered: "local/m")',
  ],
  [
    { agents: { entries: { a: { subagents: { model: 'x/y' } } } } },
    'agents.entries.a.subagents.model: no provider offers "x/y"',
  ],
  [{ ...withLocal(), ...defaults({ model: { primary: 'm', fallbacks: ['x/y'] } }) }, 'no provider offers "x/y"'],
  [withLocal({ api: undefined }), 'models.providers.local.api: is required'],
  [withLocal({ baseUrl: undefined }), 'models.providers.local.baseUrl: is required'],
  [{ channels: { c: { deliverTo: { queue: 'q' }, agentId: 'a' } } }, 'channels.c.agentId: there is no agent "a"'],
  [{ channels: { c: { deliverTo: { webhook: 'w' } } } }, 'channels.c.deliverTo.webhook: there is no webhook "w"'],
  [{ tools: { byProvider: { openai: {}, 'locl/m': {} } } }, /^tools.byProvider: there is no provider "locl"$/],
])('%j refers to what is not there', (raw, message) => {
  expect(() => resolve(raw)).toThrow(message);
});

describe('references to the environment', () => {
  const instructions = (text, env) => resolve(defaults({ instructions: text }), env).agents.get('main').instructions;

  test('are replaced once, wherever they stand in a text, unless escaped', () => {
    expect(instructions('${A}-${B_2} $${A} $A ${a}', { A: '${B_2}', B_2: '$&' })).toBe('${B_2}-$& ${A} $A ${a}');
  });

  test('that are unset or empty are refused with their place', () => {
    for (const env of [{}, { ID: '' }]) {
      expect(() => resolve(withLocal({ models: [{ id: '${ID}' }] }), env)).toThrow(
        'models.providers.local.models[0].id: the environment variable ID is not set',
      );
    }
  });
});

describe('defaults', () => {
  test('a key variable is all that is needed', () => {
    const config = resolve({}, { OPENAI_API_KEY: 'made-up' });

    expect(config.providers.get('openai').apiKey).toBe('made-up');
    expect(config.budgets.tree).toEqual({ spawns: 1000, tokens: 100_000_000 });
    expect(config.principals.queue.scopes).toEqual(['operator.sessions.write']);
    expect(config.agents.get('main')).toMatchObject({
      model: { primary: expect.stringMatching(/^openai\//) },
      workspace: '/project',
      maxModelCallsPerTurn: 500,
      sandbox: { mode: 'all', network: false },
      subagents: { maxConcurrent: 8, maxChildrenPerAgent: 5, maxSpawnDepth: 5, allowAgents: [] },
    });
  });

  test("a vendor's key does not go to another address", () => {
    const raw = { models: { providers: { openai: { baseUrl: local.baseUrl } } } };
    expect(resolve(raw, { OPENAI_API_KEY: 'made-up' }).providers.get('openai').apiKey).toBeUndefined();
  });

  test('an entry is laid over agents.defaults key by key', () => {
    const shared = { workspace: 'w', sandbox: { network: true }, subagents: { maxConcurrent: 2 } };
    const own = { workspace: '~/x', sandbox: { mode: 'off' }, subagents: { maxSpawnDepth: 1 } };
    const { agents } = resolve({ agents: { defaults: shared, entries: { own } } }, { HOME: '/home/me' });

    expect(agents.get('main').workspace).toBe('/project/w');
    expect(agents.get('own')).toMatchObject({
      workspace: '/home/me/x',
      sandbox: { mode: 'off', network: true },
      subagents: { maxConcurrent: 2, maxSpawnDepth: 1, maxChildrenPerAgent: 5 },
    });
  });

  test('a model is found by its full name, its id or its alias', () => {
    const config = resolve({ ...withLocal(), ...defaults({ models: { 'local/m': { alias: 'Quick' } } }) });
    const refs = ['local/m', 'm', 'quick', 'n'].map((name) => findModel(config, config.agents.get('main'), name)?.ref);
    expect(refs).toEqual(['local/m', 'local/m', 'local/m', undefined]);
  });
});

test('the reference names every key', () => {
  const keysOf = (schema) =>
    typeof schema === 'object' && schema !== null
      ? [...Object.keys(schema.properties ?? {}), ...Object.values(schema).flatMap(keysOf)]
      : [];
  const page = ['configuration', 'harnesses', 'added-tools', 'worktrees', 'placement']
    .map((name) => readFileSync(new URL(`../../../../docs/${name}.md`, import.meta.url), 'utf8'))
    .join('\n');
  const named = new Set(page.match(/`[^`\n]+`/g).flatMap((code) => code.split(/\W+/)));
  const keys = new Set(keysOf(z.toJSONSchema(configSchema, { io: 'input' })));

  expect(keys.size).toBeGreaterThan(100);
  expect([...keys.difference(named)]).toEqual([]);
});

test('spaces around the name of a tool do not keep it from being denied', () => {
  expect(resolveConfig({ tools: { deny: [' exec '] } }, { env: {}, baseDir: '/' }).tools.deny).toEqual(['exec']);
});
