import { invalid } from '@brood/shared';
import type { Route } from '../route.ts';
import { mcpQuery } from './query.ts';

const ONLY_POST = invalid('method_not_allowed', '/mcp keeps no stream or session between requests. Use POST.');

/** The protocol takes 405 to mean that there is no server-initiated stream to open, and no session to end. */
const notOffered = (method: Route['method']): Route => ({
  method,
  path: '/mcp',
  summary: 'Not offered: the MCP server is stateless',
  status: 405,
  async handle({ response }) {
    response.set('allow', 'POST');
    return ONLY_POST;
  },
});

export const mcpRoutes: Route[] = [
  {
    method: 'post',
    path: '/mcp',
    summary: 'Speak MCP over streamable HTTP',
    query: mcpQuery,
    streams: 'text/event-stream',
    handle: async (ctx) => (await import('./server.ts')).serveMcp(ctx),
  },
  notOffered('get'),
  notOffered('delete'),
];
