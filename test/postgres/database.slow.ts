import { onTestFinished } from 'vitest';
import { testDatabase } from '../history/database-contract.ts';
import { startPostgres } from '../support/postgres.ts';

testDatabase(async () => {
  const { url, stop } = await startPostgres();
  onTestFinished(stop);
  return { url };
});
