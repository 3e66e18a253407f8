import { mcpRoutes } from '../mcp/route.ts';
import type { Route } from '../route.ts';
import { approvalRoutes } from './approvals.ts';
import { auditRoutes } from './audit.ts';
import { budgetRoutes } from './budgets.ts';
import { erasureRoutes } from './erasures.ts';
import { eventRoutes } from './events.ts';
import { fleetRoutes } from './fleet.ts';
import { principalRoutes } from './principals.ts';
import { projectRoutes } from './projects.ts';
import { runRoutes } from './runs.ts';
import { scheduleRoutes } from './schedules.ts';
import { sessionRoutes } from './sessions.ts';
import { tokenRoutes } from './tokens.ts';
import { toolRoutes } from './tools.ts';
import { usageRoutes } from './usage.ts';
import { worktreeRoutes } from './worktrees.ts';

let description: object | undefined;

const openApiRoute: Route = {
  method: 'get',
  path: '/openapi.json',
  summary: 'Read this description',
  async handle() {
    const offered = ROUTES.filter(({ status }) => status !== 405);
    description ??= (await import('../openapi/document.ts')).describe(offered);
    return description;
  },
};

export const ROUTES: Route[] = [
  ...runRoutes,
  ...approvalRoutes,
  ...scheduleRoutes,
  ...usageRoutes,
  ...sessionRoutes,
  ...erasureRoutes,
  ...eventRoutes,
  ...toolRoutes,
  ...mcpRoutes,
  ...projectRoutes,
  ...worktreeRoutes,
  ...tokenRoutes,
  ...principalRoutes,
  ...budgetRoutes,
  ...auditRoutes,
  ...fleetRoutes,
  openApiRoute,
];
