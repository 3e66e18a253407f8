// Which jobs on the public queue go in the audit log: all but those listed here as everyday work.
import { type Action, idSchema, type OutsideCommand } from '@brood/shared';
import type { Store } from '@brood/store';
import { namedPrincipal } from './commands/acting.ts';

const EVERYDAY = new Set<Action['type']>([
  'spawn',
  'send',
  'channelMessage',
  'withdraw',
  'cancel',
  'retry',
  'readErasure',
  'malformed',
]);

const ID_FIELDS = new Set(['name', 'runId', 'sessionKey', 'scheduleId', 'approvalId']);

export function auditJob(
  { audit }: Store,
  jobName: string,
  { principal, action }: OutsideCommand,
  answer: () => Promise<object>,
): Promise<object> {
  if (EVERYDAY.has(action.type)) return answer();
  const ids = Object.entries(action).filter(([field]) => ID_FIELDS.has(field));
  const target = Object.fromEntries(ids.map(([field, id]) => [field, String(id)]));
  const guest = idSchema.safeParse(namedPrincipal(principal, action)).data;
  if (guest) target.principal = guest;
  return audit.record({ actor: principal.id, action: `job ${jobName}`, target }, answer);
}
