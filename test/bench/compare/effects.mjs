// The two side effects of an agent, and the front door through which the driver starts a parent.
// The model is called as Brood calls it: an AI SDK provider's doStream, over undici.request.
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { Agent, request } from 'undici';

const dispatcher = new Agent({ keepAliveTimeout: 60_000 });
async function fetch(url, { method, headers, body, signal }) {
  const reply = await request(url, { dispatcher, method, headers, body, signal });
  let cancelled = false;
  const stream = new ReadableStream({
    start(to) {
      reply.body
        .on('data', (chunk) => cancelled || to.enqueue(chunk))
        .on('end', () => cancelled || to.close())
        .on('error', (error) => cancelled || to.error(error));
    },
    cancel() {
      cancelled = true;
      reply.body.destroy();
    },
  });
  return new Response(stream, { status: reply.statusCode, headers: reply.headers });
}

const scripted = createOpenAICompatible({ name: 'local', baseURL: 'http://127.0.0.1:23000/v1', apiKey: 'none', fetch })(
  'scripted',
);
const tools = Object.entries({
  sessions_spawn: { task: { type: 'string' } },
  sessions_yield: {},
  read: { path: { type: 'string' } },
}).map(([name, properties]) => ({ type: 'function', name, inputSchema: { type: 'object', properties } }));
const parts = {
  user: (m) => [{ type: 'text', text: m.content }],
  tool: (m) => [
    { type: 'tool-result', toolCallId: m.tool_call_id, toolName: 'tool', output: { type: 'text', value: m.content } },
  ],
  assistant: (m) => [
    ...(m.content ? [{ type: 'text', text: m.content }] : []),
    ...(m.tool_calls ?? []).map(({ id, function: f }) => ({
      type: 'tool-call',
      toolCallId: id,
      toolName: f.name,
      input: JSON.parse(f.arguments),
    })),
  ],
};

export async function model(messages) {
  const { stream } = await scripted.doStream({
    tools,
    prompt: messages.map((m) => ({ role: m.role, content: parts[m.role](m) })),
  });
  const reply = { role: 'assistant', content: '' };
  for await (const event of stream) {
    if (event.type === 'error') throw event.error;
    if (event.type === 'text-delta') reply.content += event.delta;
    if (event.type === 'tool-call') {
      reply.tool_calls ??= [];
      reply.tool_calls.push({
        id: event.toolCallId,
        type: 'function',
        function: { name: event.toolName, arguments: event.input },
      });
    }
  }
  return reply;
}

export const tool = (call) => readFile(new URL(JSON.parse(call.function.arguments).path, import.meta.url), 'utf8');

export function frontDoor(run) {
  createServer({ keepAliveTimeout: 120_000 }, async (req, res) => {
    try {
      res.end(JSON.stringify(await run(await json(req))));
    } catch (error) {
      res.writeHead(500).end(String(error.stack));
    }
  }).listen(23001, '127.0.0.1');
}
