import { onTestFinished } from 'vitest';
import { testFindingWork } from '../history/finding-work.ts';
import { testSearch } from '../history/search-contract.ts';
import { startPostgres } from '../support/postgres.ts';

async function newDatabase() {
  const { url, stop } = await startPostgres();
  onTestFinished(stop);
  return url;
}

// Enough runs for three periods of the index.
testSearch(async () => ({ url: await newDatabase() }), 10_000);
testFindingWork(newDatabase);
