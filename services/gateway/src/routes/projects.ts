import { addProjectSchema, grantedOf, isAdmin, requireScope } from '@brood/shared';
import { askAdmission } from '../admission.ts';
import type { Route } from '../route.ts';

export const projectRoutes: Route[] = [
  {
    method: 'get',
    path: '/v1/projects',
    summary: 'List the projects',
    async handle({ store, config, principal }) {
      requireScope(principal, 'operator.sessions.read');
      const projects = grantedOf(principal, 'projects', await store.records.projects(config));
      return { projects: isAdmin(principal) ? projects : projects.map(({ id, description }) => ({ id, description })) };
    },
  },
  {
    method: 'post',
    path: '/v1/projects',
    summary: 'Register a repository as a project',
    body: addProjectSchema,
    status: 201,
    handle: (ctx) => askAdmission(ctx, { type: 'addProject', body: ctx.request.body }),
  },
  {
    method: 'delete',
    path: '/v1/projects/:name',
    summary: 'Forget a project; its repository is left as it is',
    handle: (ctx) => askAdmission(ctx, { type: 'removeProject', id: ctx.request.params.name ?? '' }),
  },
];
