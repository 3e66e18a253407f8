import { ERASURE_STEPS } from '@brood/shared';
import { z } from 'zod';
import { named, type Responses, text, time } from './common.ts';

const erasing = { deleted: z.literal(true), erasureId: text };

export const ERASURE_RESPONSES: Responses = {
  'delete /v1/runs/:id': named('DeletedRun', z.object({ runId: text, ...erasing })),
  'delete /v1/principals/:name/data': named('DeletedData', z.object({ principal: text, ...erasing })),
  'get /v1/erasures/:id': named(
    'Erasure',
    z.object({
      erasureId: text,
      step: z.enum(ERASURE_STEPS),
      requestedAt: time,
      finishedAt: time.optional(),
      kept: z.array(text),
    }),
  ),
  'delete /v1/sessions/:key': named('DeletedSession', z.object({ sessionKey: text, ...erasing })),
};
