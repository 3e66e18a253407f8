import {
  type Brood,
  RefusedError,
  type RetryOptions,
  type RetryReceipt,
  type RunQuery,
  type RunSummary,
} from '@brood/client';
import { parentsFirst } from '@brood/shared/parents-first';
import pMap from 'p-map';
import { REQUESTS_AT_ONCE } from './connect.ts';
import { listRuns } from './lookup.ts';

export type Retried = RetryReceipt | { status: 'refused'; retryOf: string; code: string; error: string };

/** Every run that has one of these statuses and matches the filter. */
export async function runsIn(
  brood: Brood,
  statuses: RunSummary['status'][],
  filter: RunQuery = {},
): Promise<RunSummary[]> {
  const lists = statuses.map((status) => listRuns(brood, Number.POSITIVE_INFINITY, { ...filter, status }));
  return (await Promise.all(lists)).flat();
}

async function retryOne(brood: Brood, runId: string, options: RetryOptions): Promise<Retried> {
  try {
    return (await brood.retry(runId, options)).receipt;
  } catch (error) {
    if (!(error instanceof RefusedError) || error.code === 'unauthorized') throw error;
    return { status: 'refused', retryOf: runId, code: error.code, error: error.message };
  }
}

/** Parents go before their children, which could not be retried without them, and a session's runs in their order. */
export async function retryRuns(brood: Brood, runs: RunSummary[], options: RetryOptions = {}): Promise<Retried[]> {
  const answers: Retried[] = [];
  const retryInOrder = async (ofSession: RunSummary[]) => {
    for (const { runId } of ofSession) answers.push(await retryOne(brood, runId, options));
  };
  for (const wave of parentsFirst(runs)) {
    await pMap(Map.groupBy(wave, ({ sessionKey }) => sessionKey).values(), retryInOrder, {
      concurrency: REQUESTS_AT_ONCE,
    });
  }
  return answers;
}
