import { type BudgetView, budgetView, requireScope } from '@brood/shared';
import type { Route } from '../route.ts';
import { principalNameOf } from './principals.ts';

export const budgetRoutes: Route[] = [
  {
    method: 'get',
    path: '/v1/principals/:name/budget',
    summary: "Read a principal's cap for the day or the month, and what is spent and left",
    async handle(ctx): Promise<BudgetView> {
      const { store, config } = ctx;
      const principal = principalNameOf(ctx);
      requireScope(ctx.principal, principal === ctx.principal.id ? 'operator.sessions.read' : 'operator.read');
      const account = await store.budgets.accountOf(principal, config, { fresh: true });
      return account ? budgetView(account, await store.budgets.ledger(account.id)) : { principal };
    },
  },
];
