import { auditQuerySchema, parseOrRefuse, requireScope } from '@brood/shared';
import type { Route } from '../route.ts';

export const auditRoutes: Route[] = [
  {
    method: 'get',
    path: '/v1/audit',
    summary: 'Read the record of admin actions, newest first',
    query: auditQuerySchema,
    handle({ store, principal, request }) {
      requireScope(principal, 'operator.admin');
      return store.audit.read(parseOrRefuse(auditQuerySchema, request.query));
    },
  },
];
