import { type Change, isFinal, type Run, type Session } from '@brood/shared';
import { LRUCache } from 'lru-cache';

/** Some thousands of ordinary records: those in flight, which are the ones that are read again soon. */
const MAX_CHARS = 4_000_000;
const RECORD_CHARS = 1000;

/**
 * The records that this process wrote last. One is used when a take reports its version, or when the next commit will
 * check that. Without it, a child's round trip takes 30% longer (docs/performance.md).
 */
export class RecordCache {
  readonly runs = new LRUCache<string, Run>({
    maxSize: MAX_CHARS,
    sizeCalculation: ({ spec, progress: { answer = '', draft = '', structured } }) =>
      spec.outputSchema || structured ? MAX_CHARS / 64 : RECORD_CHARS + spec.task.length + answer.length + draft.length,
  });
  readonly sessions = new LRUCache<string, Session>({
    maxSize: MAX_CHARS,
    sizeCalculation: ({ notes = [] }) => notes.reduce((chars, { text }) => chars + text.length, RECORD_CHARS),
  });

  noteCommitted({ runs, sessions }: Change): void {
    for (const [id, { before, after }] of runs) {
      // One that is final and delivered is seldom read again.
      if (!after || (isFinal(after) && after.delivery.status !== 'pending')) this.runs.delete(id);
      else if (after !== before) this.runs.set(id, after);
    }
    for (const [key, { before, after }] of sessions) {
      if (!after || after.open.length === 0) this.sessions.delete(key);
      else if (after !== before) this.sessions.set(key, after);
    }
  }

  /** One of the records that this change was decided on is stale. */
  forget({ runs, sessions }: Change): void {
    for (const id of runs.keys()) this.runs.delete(id);
    for (const key of sessions.keys()) this.sessions.delete(key);
  }

  clear(): void {
    this.runs.clear();
    this.sessions.clear();
  }
}
