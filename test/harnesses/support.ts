// Real harnesses, set up to talk to a scripted model. `run.ts` installs them and takes the network away.
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { networkInterfaces, tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { LLMock } from '@copilotkit/aimock';
import { onTestFinished } from 'vitest';
import { programOf } from './install.ts';

const KEY = 'a-key-for-the-scripted-model';

/** For each harness: its variables, and the tool call by which its model writes a file. */
const HARNESSES = {
  opencode: {
    env: ({ url, config }) => ({
      OPENCODE_DISABLE_AUTOUPDATE: '1',
      OPENCODE_DISABLE_MODELS_FETCH: '1',
      OPENCODE_DISABLE_DEFAULT_PLUGINS: '1',
      OPENCODE_DISABLE_LSP_DOWNLOAD: '1',
      OPENCODE_PURE: '1',
      npm_config_offline: 'true',
      OPENCODE_CONFIG_CONTENT: JSON.stringify({
        enabled_providers: ['scripted'],
        model: 'scripted/small',
        provider: {
          scripted: {
            npm: '@ai-sdk/openai-compatible',
            options: { baseURL: `${url}/v1` },
            models: { small: {}, large: {} },
          },
        },
        ...config,
      }),
    }),
    args: ['acp'],
    write: (filePath, content) => ({ name: 'write', arguments: { filePath, content } }),
  },
  claude: {
    env: ({ url }) => ({
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: KEY,
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
    }),
    args: [],
    write: (file_path, content) => ({ name: 'Write', arguments: { file_path, content } }),
  },
  codex: {
    env: ({ url }) => ({
      OPENAI_API_KEY: KEY,
      DEFAULT_AUTH_REQUEST: '{"methodId":"api-key"}',
      MODEL_PROVIDER: 'scripted',
      CODEX_CONFIG: JSON.stringify({
        // For a model that it does not know, Codex sends ordinary function tools.
        model: 'scripted',
        model_providers: { scripted: { name: 'scripted', base_url: `${url}/v1`, wire_api: 'responses' } },
      }),
    }),
    args: [],
    write: (path, content) => ({
      name: 'exec_command',
      arguments: {
        cmd: `apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: ${path}\n+${content}\n*** End Patch\nEOF`,
      },
    }),
  },
  gemini: {
    env: ({ url }) => ({ GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: KEY, GEMINI_MODEL: 'gemini-2.5-pro' }),
    args: ['--acp'],
    write: (file_path, content) => ({ name: 'write_file', arguments: { file_path, content } }),
  },
};

/**
 * A harness with a home and a project folder of its own, which go with the test.
 *
 * `script(call)` answers its model: with a text, or `{ content?, toolCalls: [{ name, arguments }] }`, or a promise of
 * one. Whatever the provider, `call` has `model`, `toolNames`, `said` (all that the user said) and `toolResults`.
 * `config` is added to opencode's configuration, as `{ mcp: { … } }` is to give it an MCP server.
 */
export async function realHarness(id, script, config = {}) {
  if (Object.keys(networkInterfaces()).some((name) => name !== 'lo')) {
    throw new Error('Real harnesses run only without a network: use `node test/harnesses/run.ts`.');
  }
  const base = realpathSync(mkdtempSync(join(tmpdir(), 'brood-harness-')));
  const [home, project] = ['home', 'project'].map((name) => join(base, name));
  for (const folder of [home, project]) mkdirSync(folder);

  const calls = [];
  const model = new LLMock({ port: 0, host: '127.0.0.1' });
  model.on({ predicate: () => true }, async ({ model: modelId, messages, tools = [] }) => {
    const textsOf = (wanted) =>
      messages
        .filter(({ role }) => role === wanted)
        .map(({ content }) => (Array.isArray(content) ? content.map(({ text }) => text).join('\n') : content));
    const toolNames = tools.map((tool) => tool.function?.name);
    const call = { model: modelId, toolNames, said: textsOf('user').join('\n'), toolResults: textsOf('tool') };
    calls.push(call);
    // Harnesses also ask for titles and the like, and offer no tools then. Nor does Codex, to a model that it knows.
    if (tools.length === 0 && id !== 'codex') return { content: 'A title' };
    const reply = await script(call);
    return typeof reply === 'string' ? { content: reply } : reply;
  });
  const url = await model.start();
  onTestFinished(async () => {
    await model.stop();
    rmSync(base, { recursive: true, force: true });
  });

  const { env, args, write } = HARNESSES[id];
  // The host's own Node may be too old for a harness.
  const PATH = [dirname(process.execPath), process.env.PATH].join(delimiter);
  return {
    /** For `acp.agents.<id>`. */
    settings: { command: programOf(id), args, env: { HOME: home, PATH, ...env({ url, config }) } },
    home,
    project,
    calls,
    /** The tool call that makes this harness write a file in the project. */
    write: (name, content) => write(join(project, name), content),
  };
}
