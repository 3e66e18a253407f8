import { existsSync } from 'node:fs';
import { mkdir, open, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join, resolve, sep } from 'node:path';
import { dataDirPath } from '@brood/service/data-folder';
import { ignoring } from '@brood/shared';
import { saveState } from '@brood/store/backup';
import {
  BACKUP_VERSION,
  isLeftOut,
  MANIFEST_FILE,
  STATE_FOLDER,
  type StoreFlags,
  tar,
  withScratchFolder,
} from '../backup/archive.ts';
import { databaseUrlOf } from '../named-file.ts';
import { chooseRedis } from '../redis/choose-redis.ts';
import { oneLine, printJson } from '../terminal/text.ts';

const STDOUT = 1;
/** What tar says of files that runs change or delete as it reads them, and of sockets. */
const HARMLESS =
  /(changed as we read it|removed before we read it|No such file or directory|padding with zeros|socket ignored|cannot archive sockets|previous errors\.?)$/;
/** A command can close a file in its worktree to everyone, which must not cost the whole backup. */
const UNREADABLE = /^tar: \.\/(worktrees|guests)\/.*Permission denied$/;

/** Resolves to what tar said of the files that it could not read. */
async function pack(dataDir: string, output: number): Promise<string[]> {
  const names = (await readdir(dataDir)).filter((name) => !isLeftOut(name)).map((name) => `./${name}`);
  const worktrees = (await readdir(join(dataDir, 'worktrees')).catch(ignoring('ENOENT'))) ?? [];
  // An overlay's work folder lasts for one turn. Its upper folder marks replaced directories with attributes.
  const options = ['--xattrs', ...worktrees.map((name) => `--exclude=./worktrees/${name}/layers/work-*`)];
  const { code, complaints } = await tar(['-czf', '-', ...options, '-C', dataDir, ...names], { output });
  const problem = complaints.find((line) => !HARMLESS.test(line) && !UNREADABLE.test(line));
  if (code === null || (code !== 0 && (problem || complaints.length === 0)))
    throw new Error(`cannot write the backup: ${problem ?? 'tar was stopped'}`);
  return complaints.filter((line) => UNREADABLE.test(line));
}

async function writeArchive(dataDir: string, flags: StoreFlags, output: number, createdAt: string): Promise<void> {
  await withScratchFolder(dataDir, STATE_FOLDER, async (folder) => {
    await mkdir(folder, { mode: 0o700 });
    const databaseUrl = await databaseUrlOf(flags.database);
    const { url: redisUrl, server } = await chooseRedis(flags.redis, dataDir);
    await saveState({ redisUrl, databaseUrl, dataDir }, folder).finally(() => server?.leave());
    await writeFile(join(folder, MANIFEST_FILE), JSON.stringify({ version: BACKUP_VERSION, createdAt, dataDir }));
    // The files come second, so that they hold all that the records refer to.
    for (const complaint of await pack(dataDir, output)) console.error(`Left out: ${oneLine(complaint)}`);
  });
}

export async function backup(target: string, flags: StoreFlags): Promise<void> {
  const dataDir = dataDirPath(flags.data);
  if (!existsSync(dataDir)) throw new Error(`there is no data folder at ${dataDir}`);
  const createdAt = new Date().toISOString();
  if (target === '-') {
    if (process.stdout.isTTY)
      throw new Error('standard output is a terminal: redirect it, and give `docker compose exec` -T');
    return writeArchive(dataDir, flags, STDOUT, createdAt);
  }

  const file = resolve(target);
  if (existsSync(file)) throw new Error(`${file} exists already: name a new file`);
  if (file.startsWith(dataDir + sep)) throw new Error('the backup cannot be in the data folder that it copies');
  const draft = `${file}.${process.pid}.partial`;
  const handle = await open(draft, 'wx', 0o600);
  try {
    await writeArchive(dataDir, flags, handle.fd, createdAt);
    await handle.sync();
    await rename(draft, file);
    if (flags.json) printJson({ file, bytes: (await handle.stat()).size, createdAt });
    else console.error(`Saved ${file}. It holds the admin token and every conversation, so keep it private.`);
  } finally {
    await handle.close();
    await rm(draft, { force: true });
  }
}
