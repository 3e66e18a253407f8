// What the routes answer, as schemas. They only describe: nothing is validated against them at run time.

import { APPROVAL_RESPONSES } from './approvals.ts';
import type { Responses } from './common.ts';
import { ERASURE_RESPONSES } from './erasures.ts';
import { FLEET_RESPONSES } from './fleet.ts';
import { PRINCIPAL_RESPONSES } from './principals.ts';
import { RUN_RESPONSES } from './runs.ts';
import { SCHEDULE_RESPONSES } from './schedules.ts';
import { SESSION_RESPONSES } from './sessions.ts';
import { WORKTREE_RESPONSES } from './worktrees.ts';

/** A route that is not here answers an object whose fields depend on the request. */
export const RESPONSES: Responses = {
  ...APPROVAL_RESPONSES,
  ...ERASURE_RESPONSES,
  ...FLEET_RESPONSES,
  ...PRINCIPAL_RESPONSES,
  ...RUN_RESPONSES,
  ...SCHEDULE_RESPONSES,
  ...SESSION_RESPONSES,
  ...WORKTREE_RESPONSES,
};
