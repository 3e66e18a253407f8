import {
  type Action,
  parseOrRefuse,
  principalFieldOf,
  runIdSchema,
  sessionKeySchema,
  shortText,
  without,
} from '@brood/shared';
import { z } from 'zod';

/** What a job on `brood-spawn` asks for, if it is one of `ERASURE_JOBS`. */
export function erasureActionOf(type: string, data: Record<string, unknown>): Action | undefined {
  const field = (name: string, schema: z.ZodType<string>) =>
    parseOrRefuse(z.object({ [name]: schema }), data)[name] ?? '';
  const besides = (name: string) => ({ options: without(data, [name, 'principal']), body: principalFieldOf(data) });
  switch (type) {
    case 'deleteRun':
      return { type, runId: field('runId', runIdSchema), ...besides('runId') };
    case 'deleteSession':
      return { type, sessionKey: field('sessionKey', sessionKeySchema), ...besides('sessionKey') };
    case 'deletePrincipalData':
      return { type, name: field('principal', shortText), options: without(data, ['principal']) };
    case 'erasure':
      return { type: 'readErasure', erasureId: field('erasureId', shortText) };
    default:
      return undefined;
  }
}
