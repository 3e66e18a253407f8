import { readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cliIn, failure } from '../../../test/cli/processes.ts';
import { tool } from '../../../test/support/model.ts';
import { prepareWorld } from '../../../test/support/world.ts';

const isListening = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, '127.0.0.1', () => resolve(socket.destroy() && true)).on('error', () =>
      resolve(false),
    );
  });

test("a temporary Brood hides the user's data folder, distrusts what it wrote, and leaves nothing when killed", async () => {
  const world = await prepareWorld({ files: { 'data/token': 'hush' } });
  const { brood, configFile, tmp } = await cliIn(world, { BROOD_DATA_DIR: join(world.workspace, 'data') });
  const ownFolders = async () => (await readdir(tmp)).filter((name) => name.startsWith('brood'));
  const running = brood(['run', 'Look', '--config', configFile]);
  (await world.model.next('Look')).reply(tool('read', { path: 'data/token' }));
  expect(JSON.stringify((await world.model.next('Look')).toolResults)).not.toContain('hush');
  const port = Number(await readFile(join(tmp, ...(await ownFolders()), 'redis/port'), 'utf8'));
  expect(await isListening(port)).toBe(true);

  running.child.kill('SIGKILL');

  await expect.poll(ownFolders).toEqual([]);
  expect(await isListening(port)).toBe(false);
  await writeFile(join(world.workspace, 'brood.json5'), '{}');
  expect(await brood(['run', 'Look'])).toMatchObject(failure('in a folder that agents could write to'));

  await rm(join(world.workspace, 'brood.json5'));
  await brood(['init']);
  expect(await brood(['run', 'Look'])).toMatchObject(failure('No model is configured'));
});
