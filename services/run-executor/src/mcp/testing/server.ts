// An MCP server for tests. Run as a program, it serves its standard input; `testServer` is for any other transport.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, existsSync, writeSync } from 'node:fs';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { CallToolRequestSchema, ListToolsRequestSchema, type Tool } from '@modelcontextprotocol/sdk/types.js';

const TOOLS_PER_PAGE = 3;

export function testServer(): Server {
  const server = new Server({ name: 'test', version: '1' }, { capabilities: { tools: { listChanged: true } } });
  const added: Tool[] = [];
  let meta: unknown;
  const counts = { calls: 0, waiting: 0, cancelled: 0 };

  /** Notes each call in a file, and answers all but the first. */
  function stall({ file }: Record<string, unknown>) {
    const first = !existsSync(String(file));
    appendFileSync(String(file), 'called\n');
    return first ? new Promise(() => {}) : 'again';
  }

  const actions: Record<string, (args: Record<string, unknown>, signal: AbortSignal) => unknown> = {
    echo: (args) => args,
    state: () => ({ ...counts, env: process.env, cwd: process.cwd(), meta }),
    large: ({ chars }) => 'x'.repeat(Number(chars)),
    async add({ tools }) {
      added.push(...(tools as Tool[]));
      await server.sendToolListChanged();
    },
    async wait(_, signal) {
      counts.waiting++;
      if (!signal.aborted) await once(signal, 'abort');
      counts.cancelled++;
    },
    stall,
    stallReading: stall,
    fail({ text }) {
      throw new Error(String(text));
    },
    crash({ text }) {
      writeSync(2, String(text));
      process.exit(3);
    },
    freeze: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
    child: () => void spawn('sh', ['-c', 'sleep 600; :', ...process.argv.slice(2)], { stdio: 'ignore' }),
  };

  server.setRequestHandler(ListToolsRequestSchema, ({ params }) => {
    const listing = (name: string) => ({
      name,
      inputSchema: { type: 'object' },
      annotations: { readOnlyHint: name === 'stallReading' },
    });
    const all = [...Object.keys(actions).map(listing), ...added];
    const end = Number(params?.cursor ?? 0) + TOOLS_PER_PAGE;
    return { tools: all.slice(end - TOOLS_PER_PAGE, end), nextCursor: end < all.length ? `${end}` : undefined };
  });
  server.setRequestHandler(
    CallToolRequestSchema,
    async ({ params: { name, arguments: args = {}, _meta } }, { signal }) => {
      counts.calls++;
      meta = _meta;
      const result = await (actions[name] ?? (() => ({ name, args })))(args, signal);
      return { content: [{ type: 'text', text: JSON.stringify(result ?? null) }] };
    },
  );
  return server;
}

if (import.meta.main) await testServer().connect(new StdioServerTransport());
