import {
  type Action,
  type ErasureReceipt,
  erasureOptionsSchema,
  erasureQuerySchema,
  mayReadErasure,
  notFound,
  parseOrRefuse,
  principalField,
  principalFieldOf,
  refuse,
  sessionErasureOptionsSchema,
  without,
} from '@brood/shared';
import { askAdmission } from '../admission.ts';
import type { RequestContext, Route } from '../route.ts';

/** Long enough for all but very large erasures to have hidden what they cover. */
const HIDE_WAIT_MS = 5000;

async function erase(ctx: RequestContext, action: Action): Promise<object> {
  const receipt = (await askAdmission(ctx, action)) as ErasureReceipt;
  await ctx.store.erasures.until(receipt.erasureId, (step) => step !== 'records', HIDE_WAIT_MS, ctx.signal);
  return receipt;
}

/** The guest that it names is passed on in the body, as in other requests. */
const optionsOf = ({ query }: RequestContext['request']) => ({
  options: without(query, ['principal']),
  body: principalFieldOf(query),
});

export const erasureRoutes: Route[] = [
  {
    method: 'delete',
    path: '/v1/runs/:id',
    summary: 'Cancel and erase a run, with its retries and descendants',
    query: erasureOptionsSchema.extend(principalField.shape),
    handle: (ctx) => erase(ctx, { type: 'deleteRun', runId: ctx.request.params.id ?? '', ...optionsOf(ctx.request) }),
  },
  {
    method: 'delete',
    path: '/v1/sessions/:key',
    summary: 'Erase a session, with its runs and all sessions below it',
    query: sessionErasureOptionsSchema.extend(principalField.shape),
    handle: (ctx) =>
      erase(ctx, { type: 'deleteSession', sessionKey: ctx.request.params.key ?? '', ...optionsOf(ctx.request) }),
  },
  {
    method: 'delete',
    path: '/v1/principals/:name/data',
    summary: "Erase all of a principal's work and files",
    query: erasureOptionsSchema,
    handle(ctx) {
      const { params, query } = ctx.request;
      return erase(ctx, { type: 'deletePrincipalData', name: params.name ?? '', options: { ...query } });
    },
  },
  {
    method: 'get',
    path: '/v1/erasures/:id',
    summary: 'Read how far an erasure has come, or wait until it is done',
    query: erasureQuerySchema,
    async handle({ store: { erasures }, principal, request, signal }) {
      const { wait } = parseOrRefuse(erasureQuerySchema, request.query);
      const read = async () => {
        const erasure = await erasures.find(request.params.id ?? '');
        return erasure && mayReadErasure(principal, erasure) ? erasure : refuse(notFound('The erasure'));
      };
      await erasures.until((await read()).id, (step) => step === 'done', wait * 1000, signal);
      return erasures.view(await read());
    },
  },
];
