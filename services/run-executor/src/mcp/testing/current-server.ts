// An MCP server of the 2026-07-28 revision, for tests. Run as a program, it serves its standard input in no other.
import { once } from 'node:events';
import { Server, type Tool } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';

/** Over HTTP each request has a server of its own, so they share this. */
export const newState = () => ({ added: [] as Tool[], waiting: 0, cancelled: 0 });

export function currentServer(state: ReturnType<typeof newState>, announce?: () => void): Server {
  const server = new Server({ name: 'test', version: '1' }, { capabilities: { tools: { listChanged: true } } });
  const actions: Record<string, (args: Record<string, unknown>, signal: AbortSignal) => unknown> = {
    state: () => ({ ...state, revision: server.getNegotiatedProtocolVersion() }),
    add({ tools }) {
      state.added.push(...(tools as Tool[]));
      return announce ? announce() : server.sendToolListChanged();
    },
    async wait(_, signal) {
      state.waiting++;
      if (!signal.aborted) await once(signal, 'abort');
      state.cancelled++;
    },
  };
  const own = Object.keys(actions).map((name): Tool => ({ name, inputSchema: { type: 'object' } }));
  server.setRequestHandler('tools/list', () => ({ tools: [...own, ...state.added] }));
  server.setRequestHandler('tools/call', async ({ params }, { mcpReq, http }) => {
    const echoHeader = () => http?.req?.headers.get('mcp-param-region');
    const result = await (actions[params.name] ?? echoHeader)(params.arguments ?? {}, mcpReq.signal);
    return { content: [{ type: 'text', text: JSON.stringify(result ?? null) }] };
  });
  return server;
}

if (import.meta.main) serveStdio(() => currentServer(newState()), { legacy: 'reject' });
