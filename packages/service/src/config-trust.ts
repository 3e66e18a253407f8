// A configuration file can turn the sandbox off, and by default Brood looks for one in the folder that agents write
// to. So one that turns up in a workspace is used only after its user has named it.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, realpath, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { LoadedConfig } from './config-file.ts';

type Marker = 'workspace' | 'config';

const real = (path: string): Promise<string> => realpath(path).catch(() => path);

const markerFile = (dataDir: string, marker: Marker, path: string): string =>
  join(dataDir, 'seen', `${marker}-${createHash('sha256').update(path).digest('hex')}`);

async function writeMarker(dataDir: string, marker: Marker, path: string): Promise<void> {
  const file = markerFile(dataDir, marker, path);
  if (existsSync(file)) return;
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, path);
}

/** Where the file is, even if it is itself a link. */
const locationOf = async (file: string): Promise<string> => join(await real(dirname(file)), basename(file));

const isInWorkspace = (dataDir: string, path: string): boolean =>
  existsSync(markerFile(dataDir, 'workspace', path)) ||
  (dirname(path) !== path && isInWorkspace(dataDir, dirname(path)));

/** Records that the user wrote or has named this file. */
export async function trustConfig(dataDir: string, file: string): Promise<void> {
  await writeMarker(dataDir, 'config', await locationOf(file));
}

/** Records that agents can write to this folder. */
export async function noteWorkspace(dataDir: string, folder: string): Promise<void> {
  await writeMarker(dataDir, 'workspace', await real(folder));
}

/** Refuses a file that an agent could have planted, and notes where agents can write from now on. */
export async function checkConfigTrust({ config, file, found }: LoadedConfig, dataDir: string): Promise<void> {
  if (file) {
    const location = await locationOf(file);
    if (found && isInWorkspace(dataDir, location) && !existsSync(markerFile(dataDir, 'config', location))) {
      throw new Error(
        `${file} is new, in a folder that agents could write to. If it is yours, start once with --config ${basename(file)}`,
      );
    }
    await trustConfig(dataDir, file);
  }
  for (const { workspace } of config.agents.values()) await noteWorkspace(dataDir, workspace);
}
