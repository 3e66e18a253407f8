import type { ApprovalView } from '@brood/shared';
import { signal } from '@preact/signals';
import { type Query, withQuery } from './route.ts';
import { mayControl, self } from './self.ts';

/** How many calls and questions wait for a person, of those that the token may read. */
export const inboxCount = signal(0);

export const approvalPath = (id: string): string => `/approvals/${encodeURIComponent(id)}`;

/** All that a run has asked. It cannot ask more often than this. */
export const requestsPath = (runId: string): string => `/approvals?runId=${runId}&status=all&limit=1000`;

export const inboxLink = (id?: string, query: Query = {}): string => withQuery(id ? `#/inbox/${id}` : '#/inbox', query);

/** Whether a token that may decide may do more than deny. */
export const mayAllow = ({ needsOperator, principal }: ApprovalView): boolean =>
  !needsOperator || self.value?.id !== principal;

export const mayDecide = ({ principal, via }: ApprovalView): boolean =>
  mayControl({ principal }) || (via !== undefined && mayControl({ principal: via }));
