// What happened to a run, read from its record before and after a commit.
import { type Ended, isEnded, type Run } from '@brood/shared';

export const isAdmitted = (before: Run): boolean => before.version === 0;

export const endingOf = (before: Run, { state }: Run): Ended | undefined =>
  isEnded(state) && !isEnded(before.state) ? state : undefined;

export const isTakenOver = ({ state: before }: Run, { state: after }: Run): boolean =>
  after.status === 'running' && after.takeovers > (before.status === 'running' ? before.takeovers : 0);
