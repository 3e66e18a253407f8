import { idSchema, notFound, parseOrRefuse, refuse, requireScope, updatePrincipalSchema } from '@brood/shared';
import type { RequestContext, Route } from '../route.ts';

export const principalNameOf = ({ request }: RequestContext): string =>
  idSchema.safeParse(request.params.name).data ?? refuse(notFound('The principal'));

export const principalRoutes: Route[] = [
  {
    method: 'patch',
    path: '/v1/principals/:name',
    summary: "Change a principal's role or rights; one that has no token yet is created as a guest",
    body: updatePrincipalSchema,
    async handle(ctx) {
      const { principals, budgets } = ctx.store;
      requireScope(ctx.principal, 'operator.admin');
      const change = parseOrRefuse(updatePrincipalSchema, ctx.request.body);
      const record = await principals.update(principalNameOf(ctx), change);
      if (record.budget && ('budget' in change || 'role' in change)) await budgets.adopt(record.id, record.budget);
      return record;
    },
  },
];
