import { realpath } from 'node:fs/promises';
import { basename, resolve } from 'node:path';
import type { Project } from '@brood/shared';
import { type ClientFlags, connect } from '../connect.ts';
import { printTable } from '../terminal/table.ts';
import { oneLine, printJson } from '../terminal/text.ts';

const MAX_ID_CHARS = 64;

function idFor(path: string): string {
  const words = basename(path)
    .toLowerCase()
    .match(/[a-z0-9]+/g);
  if (!words) throw new Error(`no id can be made from the name of ${path}: give one with --id`);
  return words.join('-').slice(0, MAX_ID_CHARS);
}

export async function add(folder: string, flags: ClientFlags & Partial<Omit<Project, 'path'>>) {
  const path = resolve(folder);
  const body = {
    id: flags.id ?? idFor(path),
    path,
    setup: flags.setup,
    check: flags.check,
    description: flags.description,
  };
  const brood = await connect(flags);
  // Two folders may have one name. Only an id that was typed replaces another folder's project.
  const { projects } = await brood.request<{ projects: Partial<Project>[] }>('GET', '/v1/projects');
  const other = projects.find((project) => project.id === body.id)?.path;
  if (flags.id === undefined && other && other !== (await realpath(path))) {
    throw new Error(`the project ${body.id} is ${other}: give this one an id with --id`);
  }
  const added = await brood.request<Project>('POST', '/v1/projects', { body });
  if (flags.json) return printJson(added);
  console.log(`Registered ${oneLine(added.path)} as ${added.id}.`);
}

export async function list(flags: ClientFlags): Promise<void> {
  const { projects } = await (await connect(flags)).request<{ projects: Partial<Project>[] }>('GET', '/v1/projects');
  if (flags.json) return printJson(projects);
  if (projects.length === 0) return console.error('No projects yet. `brood project add .` registers one.');
  const rows = projects.map(({ id, path, setup, check, description }) =>
    [id, path, setup, check, description].map((cell) => oneLine(cell ?? '-')),
  );
  printTable(['ID', 'PATH', 'SET-UP', 'CHECK', 'DESCRIPTION'], rows);
}

export async function remove(id: string, flags: ClientFlags): Promise<void> {
  const removed = await (await connect(flags)).request<Project>('DELETE', `/v1/projects/${encodeURIComponent(id)}`);
  if (flags.json) return printJson(removed);
  console.log(`Forgot ${removed.id}. Its repository and worktrees are as they were.`);
}
