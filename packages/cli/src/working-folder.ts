// Where a command's agent works. A command that is run in one repository must never silently change another.
import { realpath } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { Brood } from '@brood/client';
import type { SelfView } from '@brood/shared';
import { oneLine } from './terminal/text.ts';

export interface FolderFlags {
  agent?: string;
  cwd?: string;
  workspace?: boolean;
  principal?: string;
}

/** How the current folder relates to the agent's workspace, whose path only an admin is told. */
async function locateHere(brood: Brood, agent = 'main') {
  const { workspaces, workspace: kind } = await brood.request<SelfView>('GET', '/v1/me');
  const given = workspaces?.[agent];
  const workspace = given && (await realpath(given).catch(() => given));
  const here = process.cwd();
  if (kind === 'own') return { here, named: "this guest's own workspace", isOwn: true };
  if (workspace === here) return { here, isWorkspace: true };
  const { findTop, within } = await import('@brood/git');
  const top = await findTop(here);
  const isOtherRepository = top !== undefined && (!workspace || within(top, workspace) === undefined);
  return { here, isOtherRepository, named: `the agent's workspace${workspace ? `, ${oneLine(workspace)}` : ''}` };
}

const FOLDER_REFUSALS = ['invalid_project', 'project_not_allowed'];

export function throwWithFolderAdvice(error: Error & { code?: string }, named = "the agent's workspace"): never {
  if (!FOLDER_REFUSALS.includes(error.code ?? '')) throw error;
  throw new Error(
    `Brood cannot work in this folder (${error.message.replace(/\.$/, '')}). Add --workspace to work in ${named}`,
  );
}

/** Calls `start` with the current folder if that is in another repository, and otherwise says where the work is. */
export async function inWorkingFolder<T>(
  brood: Brood,
  flags: FolderFlags,
  start: (cwd?: string) => Promise<T>,
): Promise<T> {
  if (flags.workspace || flags.principal || flags.cwd !== undefined) return start(flags.cwd && resolve(flags.cwd));
  const { here, isWorkspace, isOtherRepository, named, isOwn } = await locateHere(brood, flags.agent);
  if (!isOtherRepository) {
    const started = await start();
    if (!isWorkspace) console.error(`Working in ${named}.${isOwn ? '' : ' With `--cwd .` it would work here.'}`);
    return started;
  }
  return start(here).catch((error) => throwWithFolderAdvice(error, named));
}

/** For a command that works in the workspace unless it is told otherwise. */
export async function warnIfOtherRepository(brood: Brood, flags: FolderFlags): Promise<void> {
  const { isOtherRepository, named } = await locateHere(brood, flags.agent);
  if (isOtherRepository) console.error(`It works in ${named}. With \`--cwd .\` it would work in this repository.`);
}
