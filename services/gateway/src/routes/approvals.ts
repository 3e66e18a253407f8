import {
  approvalFiltersSchema,
  decisionSchema,
  mayRead,
  notFound,
  parseOrRefuse,
  principalField,
  refuse,
} from '@brood/shared';
import { z } from 'zod';
import { askAdmission } from '../admission.ts';
import type { RequestContext, Route } from '../route.ts';
import { pageQuery } from './lookups.ts';

const approvalsQuery = pageQuery.extend({
  ...approvalFiltersSchema.shape,
  limit: z.coerce.number().int().min(0).max(1000).default(100).describe('With 0, only the total is read.'),
});

const idOf = ({ request }: RequestContext): string => request.params.id ?? '';

export const approvalRoutes: Route[] = [
  {
    method: 'get',
    path: '/v1/approvals',
    summary: 'List the tool calls and questions that wait for a person, oldest first',
    query: approvalsQuery,
    handle: ({ store, principal, request }) =>
      store.approvals.page(principal, parseOrRefuse(approvalsQuery, request.query)),
  },
  {
    method: 'get',
    path: '/v1/approvals/:id',
    summary: 'Read an approval or a question, with its outcome if it has one',
    async handle(ctx) {
      const { store, principal } = ctx;
      const found = await store.approvals.find(idOf(ctx));
      if (!found || !mayRead(principal, found.run)) return refuse(notFound('The approval'));
      return (await store.approvals.views(principal, [found]))[0];
    },
  },
  {
    method: 'post',
    path: '/v1/approvals/:id',
    summary: 'Allow or deny a tool call, or answer a question',
    body: decisionSchema.safeExtend(principalField.shape),
    handle: (ctx) => askAdmission(ctx, { type: 'decide', approvalId: idOf(ctx), body: ctx.request.body }),
  },
];
