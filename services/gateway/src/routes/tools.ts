import { callToolSchema } from '@brood/shared';
import type { Route } from '../route.ts';
import { callSessionTool } from '../session-tools.ts';

export const toolRoutes: Route[] = [
  {
    method: 'post',
    path: '/v1/tools/:name',
    summary: 'Call a session tool as that session',
    body: callToolSchema,
    handle: (ctx) => callSessionTool(ctx, ctx.request.params.name ?? '', ctx.request.body),
  },
];
