import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sandboxProblem } from '@brood/machines';
import { acpSchema, resolveHarness } from '@brood/shared';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { runHarness } from './index.ts';
import { processesWith, testAgent } from './testing/index.ts';

const SECRET = 'a-key-that-the-test-made-up';
/** Only bubblewrap can end a process that has left its group. */
const DAEMON = (await sandboxProblem()) ? '' : 'daemon';

/** Every test ends by checking that no process is left. */
function setUp({ manner, agent = {}, ...acp } = {}) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), 'brood-acp-')));
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await vi.waitFor(() => expect(processesWith(home)).toEqual([]), 10_000);
    rmSync(home, { recursive: true });
  });
  const base = testAgent(home, manner);
  const agents = { test: { ...base, ...agent, env: { ...base.env, ...agent.env } } };
  const harness = resolveHarness(acpSchema.parse({ allowedAgents: ['test'], agents, ...acp }), 'test');
  const updates = [];
  const sessions = [];
  const run = (prompt, more = {}) =>
    runHarness({
      harness,
      cwd: home,
      prompt,
      signal: new AbortController().signal,
      onSession: (id) => void sessions.push(id),
      onUpdate: (update) => updates.push(update),
      ...more,
    });
  const history = () => readFileSync(join(home, `session-${sessions[0]}`), 'utf8');
  return { home, harness, run, updates, sessions, history };
}

test('a run edits a file, reports its progress, and returns only the final answer', async () => {
  const { home, run, updates } = setUp({ permissionMode: 'approve-all' });
  expect(await run('garbage 3\nsay Let me see.\nwrite a.txt привет\nsay All\u2028 done.')).toEqual({
    text: 'All\u2028 done.',
    stopReason: 'end_turn',
    usage: { inputTokens: 100, cachedInputTokens: 30, outputTokens: 10, totalTokens: 110, usd: 0 },
    warnings: [],
  });
  expect(readFileSync(join(home, 'a.txt'), 'utf8')).toBe('привет');
  expect(updates.map((update) => update.delta ?? update)).toEqual([
    ...['Let ', 'me ', 'see.'],
    { type: 'tool', line: 'edit: Write a.txt' },
    ...['All\u2028 ', 'done.'],
  ]);
});

test('the prompt is not sent unless the session id was taken', async () => {
  const { run, sessions, history } = setUp();
  const refusal = new Error('the lease is lost');
  const onSession = async (id) => {
    sessions.push(id);
    throw refusal;
  };
  await expect(run('say hello', { onSession })).rejects.toBe(refusal);
  expect(history()).toBe('');
});

test.for(['usual', 'replaying'])('a %s harness resumes, and its history is not progress', async (manner) => {
  const { run, sessions, updates } = setUp({ manner });
  await run('the word is heron');
  const { text } = await run('recall', { resumeSessionId: sessions[0] });
  expect(text).toBe('the word is heron');
  expect(updates).toEqual([{ type: 'text', delta: text }]);
  expect(sessions[1]).toBe(sessions[0]);
  await expect(run('recall', { resumeSessionId: 'unknown' })).rejects.toThrow(/Resource not found.*unknown/);
});

test.for([
  { manner: 'usual', chosen: { model: 'large', thought_level: 'none', mode: 'default' }, skipped: [] },
  { manner: 'replaying', chosen: { model: 'large' }, skipped: ['Thinking "off"', 'Mode "default"'] },
  {
    manner: 'plain',
    resumeSessionId: 'earlier',
    chosen: {},
    skipped: ['The earlier session', 'Model "acme/large"', 'Thinking "off"', 'Mode "default"'],
  },
])('a $manner harness is sent only what it offers', async ({ manner, resumeSessionId, chosen, skipped }) => {
  const { run } = setUp({ manner, agent: { mode: 'default' } });
  const { text, warnings } = await run('report', { model: 'acme/large', thinking: 'off', resumeSessionId });
  expect(JSON.parse(text).chosen).toEqual(chosen);
  expect(warnings.map((warning) => warning.split(' was skipped')[0])).toEqual(skipped);
});

test.for([
  [undefined, ['allow_once', 'allow_once', 'reject_once', 'reject_once']],
  ['approve-reads', ['allow_once', 'allow_once', 'reject_once', 'reject_once']],
  ['approve-all', Array(4).fill('allow_once')],
  ['deny-all', Array(4).fill('reject_once')],
])('permission mode %s answers a read, a search, a fetch and a command', async ([permissionMode, answers]) => {
  const { run, updates } = setUp({ permissionMode });
  const { warnings } = await run('ask read\nask search\nask fetch\nask execute');
  expect(updates.flatMap(({ delta }) => delta ?? [])).toEqual(answers);
  expect(warnings).toHaveLength(answers.filter((answer) => answer === 'reject_once').length);
});

test('by default an edit is refused, and the result says why', async () => {
  const { home, run } = setUp();
  const { warnings } = await run('write a.txt text');
  expect(warnings).toEqual([
    'Permission was refused, as permissionMode is "ask" and the session is not attended: edit: Write a.txt',
  ]);
  expect(existsSync(join(home, 'a.txt'))).toBe(false);
});

test("a harness gets our home and its own variables, and none of the service's", async () => {
  const { home, harness, run } = setUp();
  vi.stubEnv('HOME', home).stubEnv('CODEX_HOME', '/codex').stubEnv('ANTHROPIC_API_KEY', 'ours');
  const report = async (env) => JSON.parse((await run('report', { harness: { ...harness, env } })).text).env;
  const seen = await report({ REGION: 'a place; $(far) away', ITS_TOKEN: SECRET });
  expect(seen).toMatchObject({ HOME: home, CODEX_HOME: '/codex', REGION: 'a place; $(far) away' });
  expect(seen.ITS_TOKEN).toBe('[redacted]');
  expect(seen).not.toHaveProperty('ANTHROPIC_API_KEY');
  expect(await report({ HOME: home })).not.toHaveProperty('CODEX_HOME');
});

test('live text is without credentials, even one that comes in several pieces', async () => {
  const { run, updates } = setUp({ agent: { env: { ITS_TOKEN: 'made up in pieces' } } });
  const { text } = await run('say I made\nask read\nsay , with made up in pieces, as I made up');
  expect(updates.map(({ delta }) => delta ?? '|').join('')).toBe('I made|allow_once, with [redacted], as I made up');
  expect(text).toBe('allow_once, with [redacted], as I made up');
});

describe('the whole tree ends', () => {
  test.for(['wait', 'hang'])('on an abort, after a cancel, when the harness would %s', async (step) => {
    const { run, history } = setUp();
    const controller = new AbortController();
    const reason = new Error('cancelled by its parent');
    const running = run(`${DAEMON}\nsay working\n${step}`, {
      signal: controller.signal,
      onUpdate: () => controller.abort(reason),
    });
    await expect(running).rejects.toBe(reason);
    expect(history().includes('(cancelled)')).toBe(step === 'wait');
  });

  test('on an abort during start-up', async () => {
    const { home, run } = setUp({ manner: 'mute' });
    const controller = new AbortController();
    const running = run('say hello', { signal: controller.signal });
    await expect.poll(() => processesWith(home)).not.toEqual([]);
    controller.abort();
    await expect(running).rejects.toBe(controller.signal.reason);
  });

  test('when the process that runs it is killed', async () => {
    const { home, harness } = setUp();
    const script = `
      import { runHarness } from ${JSON.stringify(import.meta.resolve('./index.ts'))};
      const request = ${JSON.stringify({ harness, cwd: home, prompt: `${DAEMON}\nsay working\nhang` })};
      await runHarness({ ...request, signal: new AbortController().signal, onSession() {}, onUpdate: console.log });`;
    const owner = spawn(process.execPath, ['--input-type=module'], { stdio: ['pipe', 'pipe', 'inherit'] });
    owner.stdin.end(script);
    await once(owner.stdout, 'data');
    expect(processesWith(home)).not.toEqual([]);
    owner.kill('SIGKILL');
    await expect.poll(() => processesWith(home)).toEqual([]);
  });

  test('after each of fifty runs, which leave no descriptor open either', async () => {
    const { home, run } = setUp();
    // A shell that plays a harness's part, as starting Node so often would take many seconds.
    const replies = [{ protocolVersion: 1 }, { sessionId: 's' }, { stopReason: 'end_turn' }]
      .map((result, id) => `read -r _; echo '${JSON.stringify({ jsonrpc: '2.0', id, result })}'`)
      .join('\n');
    const args = ['-c', `sh -c 'sleep 600; :' "$0" >/dev/null 2>&1 &\n${replies}`, home];
    const harness = resolveHarness(
      acpSchema.parse({ allowedAgents: ['sh'], agents: { sh: { command: 'sh', args } } }),
      'sh',
    );
    const inTurn = async () => {
      for (let count = 0; count < 5; count++) expect((await run('go', { harness })).stopReason).toBe('end_turn');
    };
    await run('go', { harness });
    const descriptors = readdirSync('/dev/fd').length;
    await Promise.all(Array.from({ length: 10 }, inTurn));
    await expect.poll(() => processesWith(home)).toEqual([]);
    await expect.poll(() => readdirSync('/dev/fd').length).toBeLessThanOrEqual(descriptors);
  });
});

test.for([
  ['is missing', { agent: { command: 'no-such-harness' } }, '', /could not start: "no-such-harness" was not found/],
  ['is logged out', { manner: 'logged-out' }, '', /is not logged in/],
  ['never starts', { manner: 'mute', startupTimeoutSeconds: 0.2 }, '', /did not start within 0.2 seconds/],
  ['goes silent', { idleTimeoutSeconds: 0.2 }, 'wait', /was silent for 0.2 seconds/],
  ['fails', {}, 'fail quota exceeded', /reported an error: .*quota exceeded/],
  ['crashes', {}, `${DAEMON}\ncrash out of memory`, /exited with code 3.\nIts stderr:\nout of memory$/],
  ['prints garbage', {}, 'garbage 1000\nwait', /printed text that is not JSON-RPC.*<html>/s],
  ['floods with text', {}, 'flood', /wrote more than 4000000 characters/],
  ['floods with one line', {}, 'flood line', /sent a line of over \d+ characters/],
])('a harness that %s fails with the reason', async ([, settings, prompt, reason]) => {
  await expect(setUp(settings).run(prompt)).rejects.toThrow(reason);
});

test('a missing folder is named', async () => {
  const { home, run } = setUp();
  await expect(run('', { cwd: join(home, 'gone') })).rejects.toThrow(/cannot start in .*gone, which is not a folder/);
});

test('an error quotes only the end of stderr, without secrets', async () => {
  const { run } = setUp({ agent: { env: { ANYTHING: SECRET } } });
  const { message } = await run(`crash ${`${SECRET} `.repeat(1000)}the end`).catch((error) => error);
  expect(message).toMatch(/\[redacted\] the end$/);
  expect(message).not.toContain('made-up');
  expect(message.length).toBeLessThan(2200);
});

describe('configuration', () => {
  test('allows no harness unless it is listed', () => {
    const acp = acpSchema.parse({ allowedAgents: ['gemini'], agents: { claude: { env: { A: 'b' } } } });
    expect(resolveHarness(acp, 'gemini')).toMatchObject({ command: 'gemini', args: ['--acp'] });
    for (const id of ['claude', 'codex', 'constructor']) expect(resolveHarness(acp, id)).toBeUndefined();
  });

  test('makes a preset ask, unless all is approved anyway', () => {
    const modeOf = (claude) =>
      resolveHarness(acpSchema.parse({ allowedAgents: ['claude'], agents: { claude } }), 'claude').mode;
    expect([{}, { permissionMode: 'approve-all' }, { mode: 'plan' }].map(modeOf)).toEqual([
      'default',
      undefined,
      'plan',
    ]);
  });

  test('refuses a harness that has no command, and a default that is not allowed', () => {
    expect(() => acpSchema.parse({ allowedAgents: ['cluade'] })).toThrow(/is not one of claude, codex/);
    expect(() => acpSchema.parse({ defaultAgent: 'claude' })).toThrow(/must be in allowedAgents/);
  });
});
