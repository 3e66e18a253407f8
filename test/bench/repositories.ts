import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';

const FILES_PER_FOLDER = 50;

export const run = (cwd, ...[command, ...args]) =>
  promisify(execFile)(command, args, { cwd, env: { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' } });

export async function makeRepository(folder, files) {
  const path = await mkdtemp(join(folder, 'repository-'));
  for (let file = 0; file < files; file++) {
    const parent = join(path, `folder-${Math.floor(file / FILES_PER_FOLDER)}`);
    if (file % FILES_PER_FOLDER === 0) await mkdir(parent);
    await writeFile(join(parent, `${file}.ts`), `export const value = ${file};\n`.repeat(40));
  }
  const identity = '-c user.name=Bench -c user.email=bench@localhost -c gc.auto=0';
  await run(path, 'sh', '-ec', `git init -q; git add .; git ${identity} commit -qm first; git gc -q`);
  return path;
}
