import type { Logger } from 'pino';
import type { Fleet } from './fleet.ts';
import type { History } from './history.ts';
import type { Queues } from './queues.ts';
import type { Read } from './reader.ts';
import type { Signals } from './signals.ts';
import type { Writer } from './writer.ts';

/** One process's ways to Redis, which the parts of the store share. */
export interface Link {
  processId: string;
  log: Logger;
  read: Read;
  writer: Writer;
  history: History;
  signals: Signals;
  fleet: Fleet;
  queues: Queues;
}
