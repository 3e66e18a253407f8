import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { testDatabase } from './database-contract.ts';

testDatabase(async () => {
  const folder = await mkdtemp(join(tmpdir(), 'brood-history-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  return { file: join(folder, 'history.db') };
});
