import type { AuditEntry, AuditPage } from '@brood/shared';
import { type Time, timeParameter } from './history.ts';
import type { Http } from './http.ts';
import { readPages } from './pages.ts';
import type { Abortable } from './types.ts';

export interface AuditOptions extends Abortable {
  /** Only what this principal did. */
  actor?: string;
  since?: Time;
}

export async function* readAudit(http: Http, { actor, since, signal }: AuditOptions): AsyncGenerator<AuditEntry> {
  const query = { actor, since: timeParameter(since) };
  for await (const page of readPages<AuditPage>(http, '/v1/audit', query, signal)) yield* page.entries;
}
