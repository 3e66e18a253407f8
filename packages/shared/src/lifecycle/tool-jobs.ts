// Calls that a user's own worker answers. The answer comes as mail, so the run need not be on an executor meanwhile.
import type { Run } from '../records/run.ts';
import type { Session } from '../records/session.ts';
import type { ToolJob } from '../records/tool-job.ts';
import { sendToChannel } from './announcements.ts';
import type { Change } from './change.ts';
import { setToolCallRecords } from './tool-calls.ts';

export function startToolJob(change: Change, session: Session, run: Run, key: string, job: ToolJob): void {
  const { detached, deadline } = job;
  setToolCallRecords(
    change,
    run,
    [key],
    detached ? { status: 'answered', for: 'job' } : { status: 'waiting', for: 'job', deadline },
  );
  change.add({ type: 'openToolJob', job });
  change.add({ type: 'enqueue', kind: 'toolJob', id: job.id });
  if (detached)
    sendToChannel(change, session, 'progress', { runId: run.id, callId: job.id, tool: job.tool, status: 'running' });
}

/** Only one answer can close a job: its worker's, or its timeout. */
export function closeToolJob(
  change: Change,
  session: Session | undefined,
  job: ToolJob,
  text: string,
  isError: boolean,
): void {
  const { id: callId, tool, runId, detached } = job;
  change.add({ type: 'closeToolJob', id: callId });
  change.add({ type: 'dropTimer', kind: 'toolJob', id: callId });
  change.add({ type: 'post', mailbox: runId, mail: { kind: 'tool', callId, tool, text, isError, detached } });
  if (!detached || !session) return;
  sendToChannel(change, session, 'progress', {
    runId,
    callId,
    tool,
    ...(isError ? { status: 'failed', error: text } : { status: 'done', result: text }),
  });
}
