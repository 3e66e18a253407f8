// A small harness for tests. Each line of a prompt that starts with the name of a step is run, and others are ignored.
// Its argument chooses how it starts: `plain` offers no options and cannot resume, `replaying` resumes only by a load
// and offers its models the old way, `logged-out` refuses a session, and `mute` never answers.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, existsSync, readFileSync, writeFileSync, writeSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import * as acp from '@agentclientprotocol/sdk/unstable';
import { z } from 'zod';

const manner = process.argv[2];
const forever = () => new Promise<never>(() => setInterval(() => {}, 1000));
if (manner === 'mute') await forever();

const cancels = new EventTarget();
const chosen: Record<string, string> = {};
const historyFile = (sessionId: string) => join(homedir(), `session-${sessionId}`);

function historyOf(sessionId: string): string[] {
  if (!existsSync(historyFile(sessionId))) throw acp.RequestError.sessionNotFound(sessionId);
  return readFileSync(historyFile(sessionId), 'utf8').split('\n').filter(Boolean);
}

function offers() {
  const select = (category: string, values: string[]): acp.SessionConfigOption => ({
    type: 'select',
    id: `the-${category}`,
    name: category,
    category,
    currentValue: chosen[category] ?? values[0] ?? '',
    options: values.map((value) => ({ value, name: value })),
  });
  if (manner === 'plain') return {};
  if (manner === 'replaying') return { models: { availableModels: [{ modelId: 'small' }, { modelId: 'large' }] } };
  const thinking = chosen.model === 'large' ? [select('thought_level', ['none', 'low', 'high'])] : [];
  return { configOptions: [select('model', ['small', 'large']), select('mode', ['auto', 'default']), ...thinking] };
}

function stepsFor(client: acp.AgentContext, sessionId: string) {
  const update = (update: acp.SessionUpdate) => client.notify('session/update', { sessionId, update });
  const say = (text: string) => update({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } });
  const useTool = async (kind: acp.ToolKind, title: string, act?: () => void, rawInput?: object) => {
    const toolCallId = randomUUID();
    await update({ sessionUpdate: 'tool_call', toolCallId, kind, title, rawInput, status: 'pending' });
    const kinds = ['allow_always', 'allow_once', 'reject_always', 'reject_once'] as const;
    const options: acp.PermissionOption[] = kinds.map((each) => ({ kind: each, optionId: each, name: each }));
    const { outcome } = await client.request<acp.RequestPermissionResponse>('session/request_permission', {
      sessionId,
      toolCall: { toolCallId },
      options,
    });
    const answer = outcome.outcome === 'selected' ? outcome.optionId : outcome.outcome;
    if (answer === 'allow_once') act?.();
    await update({
      sessionUpdate: 'tool_call_update',
      toolCallId,
      status: answer === 'allow_once' ? 'completed' : 'failed',
    });
    return answer;
  };
  const cancelled = once(cancels, 'cancel');

  return {
    /** `say TEXT` streams it a word at a time. */
    async say(text: string) {
      for (const word of text.split(/(?<= )/)) await say(word);
    },
    /** `ask KIND` asks leave to use a tool of that kind, and says the answer. */
    ask: async (kind: string) => say(await useTool(kind as acp.ToolKind, 'something')),
    /** `write FILE TEXT` asks leave, and writes. */
    async write(rest: string) {
      const [file = '', ...words] = rest.split(' ');
      const text = words.join(' ');
      await useTool('edit', `Write ${file}`, () => writeFileSync(file, text), { file, text });
    },
    /** `recall` says what this session was told before. */
    recall: () => say(historyOf(sessionId).slice(0, -1).join(' ')),
    /** `report` says, as JSON, its environment, folder and the options that were set. */
    report: () => say(JSON.stringify({ env: process.env, cwd: process.cwd(), chosen })),
    /** `daemon` leaves a process behind in a session of its own. It has this program's arguments. */
    async daemon() {
      const args = ['-c', 'sleep 600; :', ...process.argv.slice(2)];
      await once(spawn('sh', args, { detached: true, stdio: 'ignore' }), 'spawn');
    },
    /** `wait` works until it is cancelled. */
    async wait() {
      await cancelled;
      appendFileSync(historyFile(sessionId), '(cancelled)\n');
      return 'cancelled';
    },
    /** `until FILE` works until that exists. */
    async until(file: string) {
      while (!existsSync(file)) await sleep(20);
    },
    /** `stop REASON` ends the turn with that stop reason. */
    stop: (reason: string) => reason,
    /** `hang` heeds neither a cancel nor a signal, nor the end of its input. */
    hang() {
      process.on('SIGTERM', () => {});
      return forever();
    },
    /** `fail TEXT` answers the prompt with an error. */
    fail(text: string) {
      throw new Error(text);
    },
    /** `crash TEXT` prints it to stderr, and exits with 3. */
    crash(text: string) {
      writeSync(2, `${text}\n`);
      process.exit(3);
    },
    /** `garbage COUNT` prints so many lines that are not JSON. */
    garbage: (count: string) => void process.stdout.write('<html>\n'.repeat(Number(count))),
    /** `flood` talks without end, and `flood line` never ends its line. */
    async flood(how: string) {
      const text = 'x'.repeat(100_000);
      for (;;) await (how === 'line' ? new Promise((resolve) => process.stdout.write(text, resolve)) : say(text));
    },
  };
}

const connection = acp
  .agent({ name: 'test-agent' })
  .onRequest('initialize', () => ({
    protocolVersion: acp.PROTOCOL_VERSION,
    agentCapabilities: {
      loadSession: manner !== 'plain',
      sessionCapabilities: manner === 'plain' || manner === 'replaying' ? {} : { resume: {} },
    },
  }))
  .onRequest('session/new', () => {
    if (manner === 'logged-out') throw acp.RequestError.authRequired();
    const sessionId = randomUUID();
    writeFileSync(historyFile(sessionId), '');
    return { sessionId, ...offers() };
  })
  .onRequest('session/resume', ({ params }) => historyOf(params.sessionId) && offers())
  .onRequest('session/load', async ({ params: { sessionId }, client }) => {
    const { say } = stepsFor(client, sessionId);
    await say(historyOf(sessionId).join(' '));
    setImmediate(() => say('more history, after the answer to the load'));
    return offers();
  })
  .onRequest('session/set_config_option', ({ params }) => {
    chosen[params.configId.replace('the-', '')] = String(params.value);
    return { configOptions: offers().configOptions ?? [] };
  })
  .onRequest('session/set_model', z.object({ modelId: z.string() }), ({ params }) => {
    chosen.model = params.modelId;
    return {};
  })
  .onNotification('session/cancel', () => void cancels.dispatchEvent(new Event('cancel')))
  .onRequest('session/prompt', async ({ params: { sessionId, prompt }, client }) => {
    const text = prompt.map((block) => (block.type === 'text' ? block.text : '')).join('\n');
    appendFileSync(historyFile(sessionId), `${text.replaceAll('\n', '; ')}\n`);
    const steps = new Map<string, (rest: string) => unknown>(Object.entries(stepsFor(client, sessionId)));
    const usage = { inputTokens: 70, cachedReadTokens: 30, outputTokens: 8, thoughtTokens: 2, totalTokens: 110 };
    for (const line of text.split('\n')) {
      const [name = '', ...rest] = line.trim().split(' ');
      const stopReason = await steps.get(name)?.(rest.join(' '));
      if (typeof stopReason === 'string') return { stopReason: stopReason as acp.StopReason, usage };
    }
    return { stopReason: 'end_turn', usage };
  })
  .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as ReadableStream));

await connection.closed;
