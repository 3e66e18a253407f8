import { RUN_STATUSES, type WorktreeView } from '@brood/shared';
import { z } from 'zod';
import { named, nextCursor, type Responses, type ShapeOf, text, time } from './common.ts';
import { diffstat } from './record-schemas.ts';

const project = named(
  'Project',
  z.object({
    id: text,
    description: text.optional(),
    path: text.optional().describe('Shown to admins only, as are setup and check'),
    setup: text.optional(),
    check: text.optional(),
    folderId: text.optional(),
  }),
);
const worktree = named(
  'Worktree',
  z.object({
    sessionKey: text,
    label: text.optional(),
    lastRunId: text.optional(),
    lastRunStatus: z.enum(RUN_STATUSES).optional(),
    updatedAt: time,
    status: z.enum(['requested', 'ready', 'removing', 'removed']),
    path: text.optional(),
    branch: text.optional(),
    base: text.optional(),
    head: text.optional().describe('As its last run left it, once that has ended'),
    diffstat,
    snapshot: text.optional().describe('The ref that holds its last snapshot'),
    profileId: text.optional(),
  } satisfies ShapeOf<WorktreeView>),
);
const diff = named(
  'Diff',
  z.object({
    patch: text,
    truncated: z.boolean(),
    outdated: text.optional().describe('Why it lacks what a run at work has changed since its last turn'),
  }),
);

export const WORKTREE_RESPONSES: Responses = {
  'get /v1/projects': named('Projects', z.object({ projects: z.array(project) })),
  'post /v1/projects': project,
  'delete /v1/projects/:name': project,
  'get /v1/worktrees': named('WorktreePage', z.object({ worktrees: z.array(worktree), nextCursor })),
  'get /v1/runs/:id/worktrees': named('Worktrees', z.object({ worktrees: z.array(worktree) })),
  'get /v1/runs/:id/diff': diff,
  'get /v1/sessions/:key/worktree/diff': diff,
  'delete /v1/sessions/:key/worktree': worktree,
  'post /v1/sessions/:key/worktree/restore': worktree,
  'post /v1/sessions/:key/worktree/push': named('PushReceipt', z.object({ url: text, branch: text, head: text })),
};
