import { readdirSync, renameSync, rmSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratch } from '../../test/fixture.ts';
import { firstCommandAt, markFirstCommand, pruneFirstCommands } from './first-commands.ts';

test('a mark is deleted only once its folder is gone and it is long unused, and it keeps its time', async () => {
  const { base, root } = scratch({ 'idle/a': '', 'moved/a': '', 'gone/a': '' });
  const marks = join(base, 'marks');
  for (const name of ['idle', 'moved', 'gone']) markFirstCommand(join(root, name), marks);
  const times = ['idle', 'moved'].map((name) => firstCommandAt(join(root, name), marks));
  rmSync(join(root, 'gone'), { recursive: true });
  renameSync(join(root, 'moved'), join(root, 'elsewhere'));
  await pruneFirstCommands(marks);
  expect(readdirSync(marks)).toHaveLength(3);

  markFirstCommand(join(root, 'elsewhere'), marks);
  for (const name of readdirSync(marks)) utimesSync(join(marks, name), 0, 0);
  await pruneFirstCommands(marks);
  expect(readdirSync(marks)).toHaveLength(2);
  expect(['idle', 'elsewhere'].map((name) => firstCommandAt(join(root, name), marks))).toEqual(times);
});

test('the mark of a folder that cannot be looked at is kept', async () => {
  const { base, root } = scratch({ 'above/folder/a': '' });
  const marks = join(base, 'marks');
  markFirstCommand(join(root, 'above/folder'), marks);
  renameSync(join(root, 'above'), join(root, 'elsewhere'));
  // Unlike a locked folder, a loop stops root too.
  symlinkSync('above', join(root, 'above'));
  for (const name of readdirSync(marks)) utimesSync(join(marks, name), 0, 0);
  await pruneFirstCommands(marks);
  expect(readdirSync(marks)).toHaveLength(1);
});
