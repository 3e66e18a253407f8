import { resolve } from 'node:path';
import { type Brood, RefusedError, type RunSummary, type RunView, type Spawned } from '@brood/client';
import { messageOf } from '@brood/shared';
import pMap from 'p-map';
import { type ClientFlags, connect, REQUESTS_AT_ONCE } from '../connect.ts';
import { answerOf, problemOf } from '../follow.ts';
import { latestAttempt, runOf } from '../lookup.ts';
import { nameOf, readInput } from '../read-input.ts';
import { retryRuns, runsIn } from '../retry-runs.ts';
import { pluralise } from '../terminal/format.ts';
import { printTable } from '../terminal/table.ts';
import { oneLine, printJson } from '../terminal/text.ts';
import { type Entry, parseBatch } from './parse-batch.ts';

const STOPPED: RunSummary['status'][] = ['failed', 'timeout', 'cancelled'];

interface Row {
  line: number;
  handle?: Spawned;
  refusal?: RefusedError;
  /** The latest attempt, if the line's first run did not finish or has been waited for. */
  run?: RunView;
  /** Why it could not be retried. */
  notRetried?: string;
}

export async function spawnBatch(
  file: string,
  defaults: object,
  flags: ClientFlags & { batch?: string; wait?: boolean; retry?: boolean },
) {
  const text = await readInput(file);
  let entries: Entry[];
  try {
    entries = parseBatch(text, flags.batch ?? (file === '-' ? file : resolve(file)), defaults);
  } catch (error) {
    throw new Error(`nothing was spawned from ${nameOf(file)}: ${messageOf(error)}`);
  }

  const brood = await connect(flags);
  const rows = await pMap(entries, (entry) => spawnEntry(brood, entry), { concurrency: REQUESTS_AT_ONCE });
  const accepted = rows.filter(({ handle }) => handle);
  console.error(
    `${pluralise(accepted.length, 'task')} accepted. A line that was spawned before keeps its run; --batch NAME starts afresh.`,
  );
  await findStopped(brood, accepted);
  if (flags.retry) await retryStopped(brood, accepted);
  if (flags.wait) await pMap(accepted, awaitRow(brood, accepted.length), { concurrency: REQUESTS_AT_ONCE });

  if (flags.json) printJson(rows.map(jsonOf));
  else printTable(['LINE', 'RUN', 'STATUS', 'DETAIL'], rows.map(cellsOf));

  if (accepted.length < rows.length) {
    console.error('A refusal stands for its line as written. To ask again, change it or give it an "idempotencyKey".');
  }
  const retryable = rows.filter((row) => isStopped(row) && !row.notRetried).length;
  if (retryable > 0) {
    console.error(`${pluralise(retryable, 'task')} did not finish. Add --retry to go on from where each stopped.`);
  }
  const failed = rows.filter(rowProblem);
  const [first] = failed;
  if (first) throw new Error(`${failed.length} of ${rows.length} failed; line ${first.line}: ${rowProblem(first)}`);
}

async function spawnEntry(brood: Brood, { line, request }: Entry): Promise<Row> {
  try {
    return { line, handle: await brood.spawn(request) };
  } catch (error) {
    if (error instanceof RefusedError && error.code !== 'unauthorized') return { line, refusal: error };
    throw error;
  }
}

const isStopped = ({ run }: Row): boolean => run !== undefined && STOPPED.includes(run.status);

/** A line's key always gives its first run. Listing the few that stopped is quicker than reading every one. */
async function findStopped(brood: Brood, rows: Row[]): Promise<void> {
  const stopped = new Map((await runsIn(brood, STOPPED)).map((run) => [run.runId, run]));
  const find = async (row: Row) => {
    const first = stopped.get(row.handle?.runId ?? '');
    if (first) row.run = await latestAttempt(brood, first.retriedBy ?? first.runId);
  };
  await pMap(rows, find, { concurrency: REQUESTS_AT_ONCE });
}

async function retryStopped(brood: Brood, rows: Row[]): Promise<void> {
  const stopped = rows.filter(isStopped);
  const answers = await retryRuns(
    brood,
    stopped.flatMap(({ run }) => run ?? []),
  );
  const byRun = new Map(answers.map((answer) => [answer.retryOf, answer]));
  const update = async (row: Row) => {
    const answer = byRun.get(row.run?.runId ?? '');
    if (answer?.status === 'accepted') row.run = await runOf(brood, answer.runId);
    else row.notRetried = `run ${answer?.retryOf} cannot be retried: ${answer?.error}`;
  };
  await pMap(stopped, update, { concurrency: REQUESTS_AT_ONCE });
  console.error(`${pluralise(stopped.filter(({ notRetried }) => !notRetried).length, 'task')} retried.`);
}

function awaitRow(brood: Brood, total: number): (row: Row) => Promise<void> {
  let ended = 0;
  return async (row) => {
    if (!row.run?.endedAt) row.run = await (row.run ? await brood.attach(row.run.runId) : row.handle)?.wait();
    console.error(`${++ended}/${total} line ${row.line} ${row.run?.status}`);
  };
}

const rowProblem = ({ refusal, notRetried, run }: Row): string | undefined =>
  refusal?.message ?? notRetried ?? (run?.endedAt === undefined ? undefined : problemOf(run));

const jsonOf = ({ line, handle, refusal, run }: Row): object => ({
  line,
  ...(refusal ? { status: 'refused', code: refusal.code, error: refusal.message } : (run ?? handle?.receipt)),
});

function cellsOf(row: Row): string[] {
  const { line, handle, run } = row;
  const detail = rowProblem(row) ?? (run ? answerOf(run) : handle?.receipt.warning);
  return [
    String(line),
    (run ?? handle)?.runId ?? '',
    run?.status ?? (handle ? 'accepted' : 'refused'),
    oneLine(detail ?? ''),
  ];
}
