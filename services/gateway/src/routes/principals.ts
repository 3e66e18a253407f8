import { idSchema, notFound, parseOrRefuse, refuse, requireScope, updatePrincipalSchema } from '@brood/shared';
import type { RequestContext, Route } from '../route.ts';

const nameOf = ({ request }: RequestContext): string =>
  idSchema.safeParse(request.params.name).data ?? refuse(notFound('The principal'));

export const principalRoutes: Route[] = [
  {
    method: 'patch',
    path: '/v1/principals/:name',
    summary: "Change a principal's role or rights; one that has no token yet is created as a guest",
    body: updatePrincipalSchema,
    handle(ctx) {
      requireScope(ctx.principal, 'operator.admin');
      return ctx.store.principals.update(nameOf(ctx), parseOrRefuse(updatePrincipalSchema, ctx.request.body));
    },
  },
];
