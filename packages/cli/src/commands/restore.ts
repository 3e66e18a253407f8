import { mkdir, open, readdir, readFile, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { prepareDataDir } from '@brood/service/data-folder';
import { parseJsonOr } from '@brood/shared';
import { loadState } from '@brood/store/backup';
import {
  BACKUP_VERSION,
  isLeftOut,
  MANIFEST_FILE,
  manifestSchema,
  STATE_FOLDER,
  type StoreFlags,
  tar,
  withScratchFolder,
} from '../backup/archive.ts';
import { databaseUrlOf } from '../named-file.ts';
import { chooseRedis } from '../redis/choose-redis.ts';
import { printJson } from '../terminal/text.ts';

const STDIN = 0;

/** All of it is unpacked, and so checked, before anything is restored. */
async function unpack(source: string, folder: string) {
  await mkdir(folder, { mode: 0o700 });
  const handle = source === '-' ? undefined : await open(source);
  const args = ['-xzpf', '-', '--no-same-owner', '--xattrs', '-C', folder];
  const { code, complaints } = await tar(args, { input: handle?.fd ?? STDIN }).finally(() => handle?.close());
  if (code !== 0) throw new Error(`cannot unpack the backup, which may be damaged or cut short: ${complaints[0]}`);
  const json = await readFile(join(folder, STATE_FOLDER, MANIFEST_FILE), 'utf8').catch(() => '');
  const manifest = manifestSchema.safeParse(parseJsonOr(json, undefined)).data;
  if (!manifest) throw new Error('this archive was not made by `brood backup`');
  if (manifest.version > BACKUP_VERSION) throw new Error('a later release made this backup: upgrade Brood');
  return manifest;
}

export async function restore(source: string, flags: StoreFlags): Promise<void> {
  if (source === '-' && process.stdin.isTTY)
    throw new Error('standard input is a terminal: redirect it, and give `docker compose run` -T');
  const dataDir = await prepareDataDir(flags.data);
  const taken = (await readdir(dataDir)).find((name) => !isLeftOut(name));
  if (taken) throw new Error(`${dataDir} is not empty (it has ${taken}): restore into a new data folder`);

  await withScratchFolder(dataDir, 'restoring', async (folder) => {
    const { createdAt, dataDir: oldDataDir } = await unpack(source, folder);
    const names = (await readdir(folder)).filter((name) => name !== STATE_FOLDER);
    const hasCheckouts = names.includes('worktrees') && (await readdir(join(folder, 'worktrees'))).length > 0;
    if (hasCheckouts && dataDir !== oldDataDir)
      throw new Error(
        `the backup has worktrees, which git and their sessions know by path: restore it into ${oldDataDir}`,
      );

    const moveFiles = async () => {
      for (const name of names) await rename(join(folder, name), join(dataDir, name));
    };
    const { url: redisUrl, server } = await chooseRedis(flags.redis, dataDir);
    const state = { redisUrl, databaseUrl: await databaseUrlOf(flags.database), dataDir };
    const { skippedQueues } = await loadState(state, join(folder, STATE_FOLDER), moveFiles).finally(() =>
      server?.leave(),
    );
    if (flags.json) return printJson({ dataDir, createdAt, skippedQueues });
    for (const queue of skippedQueues)
      console.error(`The queue ${queue} is in use in this Redis, so the backup's jobs on it were left out.`);
    console.error(`Restored the backup of ${createdAt}. Start Brood to go on from there.`);
  });
}
