import type { DeliverTo } from '../config/deliver-to.ts';

/** Something owed to a queue or a webhook, kept until it has gone out. */
export interface Outbound {
  id: string;
  to: DeliverTo;
  type: 'completed' | 'paused' | 'refused' | 'reply' | 'progress' | 'thread';
  /** For `completed`: the run whose fields are added when it is sent, and whose debt that pays. */
  runId?: string;
  body: Record<string, unknown>;
  /** Those of one line go out one at a time, in the order they were made. */
  line?: string;
  attempts: number;
}

export const destinationOf = ({ to }: Outbound): string =>
  'queue' in to ? `queue:${to.queue}` : `webhook:${to.webhook}`;
