import type { Outcome } from '@brood/machines';

/** Enough to tell commands apart in a list. */
export const MAX_LISTED_COMMAND_CHARS = 200;

export function describeOutcome(outcome: Outcome | undefined): string {
  if (!outcome) return 'running';
  if (outcome.status === 'exited') return `exit code ${outcome.exitCode}`;
  return outcome.status === 'killed' ? 'killed' : 'timed out, and was killed';
}

/** What a command printed, then how it stands. */
export function report({ output, outcome }: { output: string; outcome: Outcome | undefined }): string {
  return `${output}${output === '' || output.endsWith('\n') ? '' : '\n'}[${describeOutcome(outcome)}]`;
}
