// The scripted model: a real OpenAI-compatible server, which a test answers call by call or by standing rules.
import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

const TASK_MARK = 'Your task follows.';
const STATUS_MARK = 'Runtime status,';
const STATUS_END = '\nEnd of runtime status.';
const ENVIRONMENT =
  /^Your environment:\n.*?\nEnd of environment\.(?:\n\n|$)|\n\nYour environment:\n.*?\nEnd of environment\./gs;
const RESULTS_MARK = 'Sub-agent results,';

/** Consecutive user messages reach this kind of server as one. */
const BEFORE_MARK = new RegExp(`\n\n(?=${[TASK_MARK, STATUS_MARK, RESULTS_MARK].join('|')})|(?<=${STATUS_END})\n\n`);

let ids = 0;

/** A tool call for `call.reply`. Arguments given as text are sent as they are. */
export const tool = (name, args = {}) => ({ name, arguments: typeof args === 'string' ? args : JSON.stringify(args) });
export const spawn = (task, args = {}) => tool('sessions_spawn', { task, ...args });
export const yieldTurn = (args = {}) => tool('sessions_yield', args);

/** Matches the call that compacts a conversation. */
export const isSummarising = (call) => call.system.startsWith('Summarise');

/** Matches the call by which Brood asks whether the provider is up. */
export const isHealthCheck = (call) => call.body.messages.length === 1 && call.said[0] === 'Reply with OK.';

const textsOf = ({ content }) =>
  typeof content === 'string' ? [content] : (content ?? []).flatMap(({ text }) => text ?? []);

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** One request as the provider received it. */
export class ModelCall {
  /** Resolves when Brood has dropped the request without waiting for its answer. */
  aborted: Promise<void>;
  body;
  headers;
  #response;

  constructor(body, headers, response) {
    this.body = body;
    this.headers = headers;
    this.#response = response;
    this.aborted = new Promise((resolve) => response.on('close', () => response.writableFinished || resolve()));
  }

  get system() {
    return this.body.messages
      .filter(({ role }) => role === 'system')
      .flatMap(textsOf)
      .join('\n');
  }

  get #userTexts() {
    return this.body.messages
      .filter(({ role }) => role === 'user')
      .flatMap(textsOf)
      .map((text) => text.replace(ENVIRONMENT, ''))
      .filter(Boolean)
      .flatMap((text) => text.split(BEFORE_MARK));
  }

  /** The descriptions of its environment, in order. */
  get environments() {
    const texts = this.body.messages.filter(({ role }) => role === 'user').flatMap(textsOf);
    return texts.flatMap((text) => text.match(ENVIRONMENT) ?? []).map((text) => text.trim());
  }

  /** What it was told as a user, less the runtime blocks. */
  get said() {
    return this.#userTexts.filter((text) => !text.startsWith(STATUS_MARK));
  }

  /** The runtime blocks that were added last, if there are any. */
  get blocks() {
    return this.#userTexts.findLast((text) => text.startsWith(STATUS_MARK));
  }

  /** A child's task, or a root session's first message. */
  get task() {
    const task = this.said.findLast((text) => text.startsWith(TASK_MARK));
    return task ? task.slice(task.indexOf('\n') + 1) : (this.said[0] ?? '');
  }

  /** Every completion in the conversation, in order. */
  get results() {
    const lines = this.said.filter((text) => text.includes(RESULTS_MARK)).flatMap((text) => text.split('\n'));
    return lines.filter((line) => line.startsWith('{"runId"')).map((line) => JSON.parse(line));
  }

  /** The results of the last reply's tool calls, parsed where they are JSON. */
  get toolResults() {
    const { messages } = this.body;
    const since = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant'));
    return since.filter(({ role }) => role === 'tool').map(({ content }) => parsed(content));
  }

  get toolNames() {
    return (this.body.tools ?? []).map(({ function: { name } }) => name);
  }

  /** How many replies the conversation already holds. */
  get step() {
    return this.body.messages.filter(({ role }) => role === 'assistant').length;
  }

  #chunk(fields) {
    if (!this.#response.headersSent) this.#response.writeHead(200, { 'content-type': 'text/event-stream' });
    this.#response.write(`data: ${JSON.stringify({ id: 'chat', object: 'chat.completion.chunk', ...fields })}\n\n`);
  }

  withHeaders(headers) {
    this.#response.setHeaders(new Headers(headers));
    return this;
  }

  /** Streams some text, and leaves the reply open. */
  stream(content) {
    this.#chunk({ choices: [{ index: 0, delta: { role: 'assistant', content } }] });
  }

  /** Answers with texts and tool calls. `{ usage: [input, output] }` and `{ finish }` among them set those. */
  reply(...parts) {
    for (const text of parts.filter((part) => typeof part === 'string')) this.stream(text);
    const calls = parts
      .filter((part) => part.name)
      .map((call, index) => ({ index, id: `call_${++ids}`, type: 'function', function: call }));
    if (calls.length > 0) this.#chunk({ choices: [{ index: 0, delta: { role: 'assistant', tool_calls: calls } }] });
    const [input, output] = parts.find((part) => part.usage)?.usage ?? [100, 10];
    const finish = parts.find((part) => part.finish)?.finish ?? (calls.length > 0 ? 'tool_calls' : 'stop');
    const usage = { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
    this.#chunk({ choices: [{ index: 0, delta: {}, finish_reason: finish }], usage });
    this.#response.end('data: [DONE]\n\n');
  }

  fail(status, message = 'scripted failure', headers = {}) {
    this.#response
      .writeHead(status, { 'content-type': 'application/json', ...headers })
      .end(JSON.stringify({ error: { message } }));
  }

  /** Drops the connection. */
  cut() {
    this.#response.destroy();
  }
}

/** A text matches a call whose task contains it; a pattern, one whose task matches it. */
function matcherOf(which) {
  if (typeof which === 'function') return which;
  return ({ task }) => (typeof which === 'string' ? task.includes(which) : which.test(task));
}

export async function startModel() {
  const calls: ModelCall[] = [];
  const unclaimed: ModelCall[] = [];
  const rules = [];
  const arrivals = new EventEmitter().setMaxListeners(0);
  const server = createServer(async (request, response) => {
    if (request.url === '/v1/models') return response.end('{"data":[]}');
    const body = await json(request).catch(() => undefined);
    if (!body) return;
    const call = new ModelCall(body, request.headers, response);
    const rule = rules.findLast(({ matches }) => matches(call));
    if (isHealthCheck(call)) return rule ? rule.answer(call) : call.reply('OK');
    calls.push(call);
    if (rule) await rule.answer(call);
    else arrivals.emit('call', unclaimed.push(call));
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');

  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    /** Every request so far but health checks, or those that match. */
    calls: (which = () => true) => calls.filter(matcherOf(which)),
    /** The oldest matching request that nothing has claimed, once there is one. It waits until it is answered. */
    async next(which = () => true): Promise<ModelCall> {
      for (;;) {
        const place = unclaimed.findIndex(matcherOf(which));
        if (place >= 0) return unclaimed.splice(place, 1)[0];
        await once(arrivals, 'call');
      }
    },
    /** Answers every matching request from now on. A later rule wins over an earlier one. */
    on(which, answer) {
      rules.push({ matches: matcherOf(which), answer });
    },
    async stop() {
      server.close();
      server.closeAllConnections();
    },
  };
}
