import { testFindingWork } from './finding-work.ts';

testFindingWork(async () => undefined);
