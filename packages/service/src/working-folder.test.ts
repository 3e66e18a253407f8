import { join } from 'node:path';
import { expect, test } from 'vitest';
import { guestWorkspace } from './data-folder.ts';
import { workingFolderOf } from './working-folder.ts';

test("a folder in a guest's workspace follows the data folder", () => {
  const [before, after] = ['/old', '/new'].map((dataDir) => guestWorkspace(dataDir, 'acme'));
  const session = { principalId: 'acme', place: { root: before, cwd: join(before, 'sub'), own: true } };
  expect(workingFolderOf({ session }, '/new')).toEqual({ root: after, cwd: join(after, 'sub'), own: true });
});
