import type { DeliverTo } from '../config/deliver-to.ts';

/** A pending delivery to a queue or a webhook, stored until it has been sent. */
export interface Outbound {
  id: string;
  to: DeliverTo;
  type: 'completed' | 'paused' | 'approval' | 'refused' | 'reply' | 'progress' | 'thread' | 'budget_warning';
  /** For `completed`: the run whose fields are added when it is sent, and whose result is then marked delivered. */
  runId?: string;
  body: Record<string, unknown>;
  /** An ordering key: outbounds that share one are sent one at a time, oldest first. */
  line?: string;
  attempts: number;
}

export const destinationOf = ({ to }: Outbound): string =>
  'queue' in to ? `queue:${to.queue}` : `webhook:${to.webhook}`;
