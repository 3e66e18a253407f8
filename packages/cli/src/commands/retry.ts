import type { Brood, RunSummary } from '@brood/client';
import pMap from 'p-map';
import { type ClientFlags, connect, REQUESTS_AT_ONCE } from '../connect.ts';
import { follow, report } from '../follow.ts';
import { interruptSignal } from '../interrupt-signal.ts';
import { runOf } from '../lookup.ts';
import { type Retried, retryRuns, runsIn } from '../retry-runs.ts';
import { type FilterFlags, hasFilter, runQueryOf } from '../run-filters.ts';
import { type TaskFlags, taskFields } from '../task-flags.ts';
import { pluralise, shortId } from '../terminal/format.ts';
import { printTable } from '../terminal/table.ts';
import { oneLine, printJson } from '../terminal/text.ts';

interface Flags extends ClientFlags, FilterFlags, Pick<TaskFlags, 'priority' | 'maxTokens' | 'maxUsd'> {
  status?: RunSummary['status'];
  all?: boolean;
  wait?: boolean;
}

/** Someone meant a cancelled run to stop, so it takes `--status cancelled` to retry those in bulk. */
const FAILURES: RunSummary['status'][] = ['failed', 'timeout'];
/** A filter finds such runs for as long as they are kept, and nothing is left to do for them. */
const SUPERSEDED = ['session_moved_on', 'session_reset', 'session_deleted', 'children_running'];

async function matching(brood: Brood, flags: Flags): Promise<RunSummary[]> {
  const runs = await runsIn(brood, flags.status ? [flags.status] : FAILURES, await runQueryOf(brood, flags));
  return runs.filter(({ retriedBy }) => !retriedBy);
}

/** All are looked up first, so that a mistake in one retries none. */
const named = (brood: Brood, targets: string[]): Promise<RunSummary[]> =>
  pMap(targets, (target) => runOf(brood, target), { concurrency: REQUESTS_AT_ONCE });

function cellsOf(answer: Retried): string[] {
  if (answer.status === 'refused') return [answer.retryOf, '', 'refused', oneLine(answer.error)];
  return [answer.retryOf, answer.runId, answer.repeated ? 'retried before' : 'accepted', answer.note ?? ''];
}

export async function retry(targets: string[], flags: Flags): Promise<void> {
  const inBulk = Boolean(flags.all || flags.status || hasFilter(flags));
  if (inBulk === targets.length > 0)
    throw new Error('give either runs, or --all or a filter such as --status or --agent');
  if (flags.wait && targets.length !== 1) throw new Error('--wait goes with one run');
  const brood = await connect(flags);
  const { budget, priority } = taskFields(flags);
  const runs = await (inBulk ? matching(brood, flags) : named(brood, targets));
  const answers = await retryRuns(brood, runs, { budget, priority });

  const [first] = answers;
  if (flags.wait && first?.status === 'accepted')
    return report(await follow(brood, await brood.attach(first.runId), interruptSignal(), { flags }), flags);
  if (flags.json) printJson(answers);
  else if (answers.length > 0) printTable(['RUN', 'RETRY', 'STATUS', 'DETAIL'], answers.map(cellsOf));
  const started = answers.filter((answer) => answer.status === 'accepted' && !answer.repeated);
  console.error(`${pluralise(started.length, 'run')} retried.`);

  const refused = answers
    .filter((answer) => answer.status === 'refused')
    .filter(({ code }) => !(inBulk && SUPERSEDED.includes(code)));
  const [problem] = refused;
  if (problem)
    throw new Error(
      `${refused.length} of ${answers.length} refused; run ${shortId(problem.retryOf)}: ${problem.error}`,
    );
}
