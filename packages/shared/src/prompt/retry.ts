import type { Run } from '../records/run.ts';
import type { Session } from '../records/session.ts';
import type { UserEntry } from '../records/transcript.ts';
import { abridge } from '../text.ts';

const QUOTED_TASK_CHARS = 200;

/** What a retry is told in place of its task, which the transcript has already. */
export function retryNotice({ harness }: Session, { spec: { task, briefing } }: Run): UserEntry {
  const request = task ? `The request ${JSON.stringify(abridge(task, QUOTED_TASK_CHARS))}` : 'The last request';
  return {
    role: 'user',
    kind: 'notice',
    // A harness keeps its own history, which may never have had the task or may have lost it.
    context: harness && [briefing, task].filter(Boolean).join('\n'),
    text: `${request} is being retried. If your answer was cut off, give the whole of it again. Otherwise go on from where it stopped, and do not repeat what is done.`,
  };
}
