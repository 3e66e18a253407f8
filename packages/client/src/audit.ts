import type { AuditEntry, AuditPage } from '@brood/shared';
import { type Time, timeParameter } from './history.ts';
import type { Http } from './http.ts';
import type { Abortable } from './types.ts';

export interface AuditOptions extends Abortable {
  /** Only what this principal did. */
  actor?: string;
  since?: Time;
}

export async function* readAudit(http: Http, { actor, since, signal }: AuditOptions): AsyncGenerator<AuditEntry> {
  let cursor: string | undefined;
  do {
    const query = { actor, since: timeParameter(since), cursor };
    const page: AuditPage = await http.request('GET', '/v1/audit', { query, signal });
    yield* page.entries;
    cursor = page.nextCursor;
  } while (cursor);
}
