import { realpathSync } from 'node:fs';
import { join } from 'node:path';
import { type Actor, hasOwnWorkspace } from '@brood/shared';
import { stampOf } from './file-cache.ts';

export const SKILL_FOLDERS = ['.agents/skills', '.claude/skills'];
/** Only at the top of a workspace. */
export const TOP_SKILL_FOLDER = 'skills';

/** The folders of skills that a session reads outside its own folder. Of the agent's workspace, a guest sees only these. */
export function sharedSkillFolders({ agent, authority }: Actor): string[] {
  if (!hasOwnWorkspace(authority.principal)) return agent.skillPaths;
  const present = [...SKILL_FOLDERS, TOP_SKILL_FOLDER].filter((name) => stampOf(join(agent.workspace, name)));
  const ofWorkspace = present.flatMap((name) => {
    const folder = join(realpathSync.native(agent.workspace), name);
    // A link, which any run in the workspace can make, could lead to all of it.
    return realpathSync.native(folder) === folder ? folder : [];
  });
  return [...ofWorkspace, ...agent.skillPaths];
}
