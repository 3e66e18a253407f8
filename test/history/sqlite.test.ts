import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { testDatabase } from './database-contract.ts';
import { testSearch } from './search-contract.ts';

async function emptyLocation() {
  const folder = await mkdtemp(join(tmpdir(), 'brood-history-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  return { file: join(folder, 'history.db') };
}

testDatabase(emptyLocation);
testSearch(emptyLocation, 700);
