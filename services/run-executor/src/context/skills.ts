// Agent Skills (https://agentskills.io): a prompt lists each one's description, and the model reads the one it needs.

import { basename, dirname, join, relative } from 'node:path';
import { isWithin } from '@brood/machines';
import { type Actor, abridge, isRecord, messageOf } from '@brood/shared';
import type { FileCache } from './file-cache.ts';
import type { Folders } from './folders.ts';
import { SKILL_FOLDERS, sharedSkillFolders, TOP_SKILL_FOLDER } from './shared-skills.ts';

/** The format's own limits. */
const MAX_NAME_CHARS = 64;
const MAX_DESCRIPTION_CHARS = 1024;
const MAX_FRONT_MATTER_CHARS = 16_384;

const FRONT_MATTER = /^---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)/s;
/** Not valid YAML, but common, since other agents take it. */
const UNQUOTED_COLON = /^description: +([^'"|>\s][^\n]*: )/m;

const HEADER =
  "When a task fits one of these skills, read its file first, and follow it. Paths in a skill are relative to that file's folder.";

/** Absent for a skill that only a person may start. */
async function parseSkill(text: string, path: string): Promise<{ name: string; description: string } | undefined> {
  const { parse } = await import('yaml');
  const yaml = FRONT_MATTER.exec(text)?.[1]?.replace(UNQUOTED_COLON, 'description: >-\n $1') ?? '';
  const fields: unknown = parse(yaml, { schema: 'failsafe', logLevel: 'error' });
  const { name, description, 'disable-model-invocation': isManual } = isRecord(fields) ? fields : ({} as never);
  if (typeof description !== 'string' || description.trim() === '')
    throw new Error('it must begin with front matter that has a description');
  if (isManual === 'true') return undefined;
  return {
    name: abridge(typeof name === 'string' && name ? name : basename(dirname(path)), MAX_NAME_CHARS),
    description: abridge(description.trim(), MAX_DESCRIPTION_CHARS),
  };
}

/** Where to look, nearest first, each with the folder that confines its links. Only what `read` can reach is listed. */
function sourcesOf(actor: Actor, { root, cwd, inRepository }: Folders): [root: string, path: string][] {
  const folders = new Set([cwd, ...inRepository.filter((folder) => isWithin(root, folder)).reverse(), root]);
  const inRoot = [...folders].flatMap((folder) => SKILL_FOLDERS.map((name) => join(relative(root, folder), name)));
  return [
    ...[...inRoot, TOP_SKILL_FOLDER].map((path): [string, string] => [root, path]),
    ...(actor.session.machineOf ? [] : sharedSkillFolders(actor)).map((folder): [string, string] => [folder, '.']),
  ];
}

export async function skillCatalogue(cache: FileCache, actor: Actor, folders: Folders): Promise<string | undefined> {
  const lines = new Map<string, string>();
  for (const [root, folder] of sourcesOf(actor, folders)) {
    for (const entry of (await cache.names(root, folder)) ?? []) {
      const path = join(folder, entry, 'SKILL.md');
      const skill = await cache.parsed(root, path, MAX_FRONT_MATTER_CHARS, (text) =>
        parseSkill(text, path).catch(
          (error) => void cache.log.warn({ file: join(root, path) }, `a skill is left out: ${messageOf(error)}`),
        ),
      );
      // A relative path is the same in every worktree, and on a placed machine.
      const file = root === folders.root ? relative(folders.cwd, join(root, path)) : join(root, path);
      if (skill && !lines.has(skill.name)) lines.set(skill.name, JSON.stringify({ ...skill, file }));
    }
  }
  if (lines.size === 0) return undefined;
  let chars = 0;
  const listed = [...lines.values()].filter((line) => {
    chars += line.length;
    return chars <= actor.agent.bootstrapMaxChars;
  });
  const more = lines.size > listed.length ? [`[${lines.size - listed.length} more are in the same folders.]`] : [];
  return [HEADER, ...listed, ...more].join('\n');
}
