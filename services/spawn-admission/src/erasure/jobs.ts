import { type Action, parseOrRefuse, runIdSchema, sessionKeySchema, shortText, without } from '@brood/shared';
import { z } from 'zod';

/** What a job on `brood-spawn` asks for, if it is one of `ERASURE_JOBS`. */
export function erasureActionOf(type: string, data: Record<string, unknown>): Action | undefined {
  const field = (name: string, schema: z.ZodType<string>) =>
    parseOrRefuse(z.object({ [name]: schema }), data)[name] ?? '';
  switch (type) {
    case 'deleteRun':
      return { type, runId: field('runId', runIdSchema), options: without(data, ['runId']) };
    case 'deleteSession':
      return { type, sessionKey: field('sessionKey', sessionKeySchema), options: without(data, ['sessionKey']) };
    case 'deletePrincipalData':
      return { type, name: field('principal', shortText), options: without(data, ['principal']) };
    case 'erasure':
      return { type: 'readErasure', erasureId: field('erasureId', shortText) };
    default:
      return undefined;
  }
}
