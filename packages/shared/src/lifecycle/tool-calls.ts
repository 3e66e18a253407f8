// The records of a run's tool calls, and the results that are outstanding.
import { type Mailbox, outstandingResults } from '../records/mail.ts';
import type { Run } from '../records/run.ts';
import { type ToolCallRecord, type ToolCallRecords, toolJobId } from '../records/tool-call.ts';
import type { Change } from './change.ts';

/** Gives these calls this record, or removes theirs. */
export function setToolCallRecords(change: Change, run: Run, keys: string[], record: ToolCallRecord | undefined): void {
  const { progress } = change.run(run);
  if (keys.every((key) => record === progress.calls?.[key])) return;
  const calls: ToolCallRecords = { ...progress.calls };
  for (const key of keys) {
    if (record) calls[key] = record;
    else delete calls[key];
  }
  change.saveRun(run, { progress: { ...progress, calls: Object.keys(calls).length > 0 ? calls : undefined } });
}

/** The ids of the queue jobs whose answers the run has not read yet. */
export const openToolJobs = ({ id, progress: { calls = {} } }: Run): string[] =>
  Object.entries(calls).flatMap(([key, record]) => ('for' in record && record.for === 'job' ? toolJobId(id, key) : []));

/** Whether a result or a worker's answer is still to be read. */
export const hasOutstandingResults = (run: Run, mailbox: Mailbox): boolean =>
  outstandingResults(mailbox) > 0 || openToolJobs(run).length > 0;
