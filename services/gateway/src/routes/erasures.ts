import {
  type Action,
  type ErasureReceipt,
  erasureOptionsSchema,
  erasureQuerySchema,
  mayReadErasure,
  notFound,
  parseOrRefuse,
  refuse,
  sessionErasureOptionsSchema,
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

const deletion = (path: string, summary: string, actionOf: (name: string, options: unknown) => Action): Route => ({
  method: 'delete',
  path,
  summary,
  query: erasureOptionsSchema,
  handle: (ctx) => erase(ctx, actionOf(Object.values(ctx.request.params)[0] ?? '', { ...ctx.request.query })),
});

export const erasureRoutes: Route[] = [
  deletion('/v1/runs/:id', 'Cancel and erase a run, with its retries and descendants', (runId, options) => ({
    type: 'deleteRun',
    runId,
    options,
  })),
  {
    ...deletion(
      '/v1/sessions/:key',
      'Erase a session, with its runs and all sessions below it',
      (sessionKey, options) => ({
        type: 'deleteSession',
        sessionKey,
        options,
      }),
    ),
    query: sessionErasureOptionsSchema,
  },
  deletion('/v1/principals/:name/data', "Erase all of a principal's work and files", (name, options) => ({
    type: 'deletePrincipalData',
    name,
    options,
  })),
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
