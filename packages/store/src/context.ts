import type { Logger } from 'pino';
import type { Fleet } from './fleet.ts';
import type { Queues } from './queues.ts';
import type { Read } from './reader.ts';
import type { RollbackDetector } from './rollback-detector.ts';
import type { Signals } from './signals.ts';
import type { Writer } from './writer.ts';

/** What the parts of one process's store share. */
export interface StoreContext {
  processId: string;
  log: Logger;
  read: Read;
  writer: Writer;
  rollbacks: RollbackDetector;
  signals: Signals;
  fleet: Fleet;
  queues: Queues;
}
