/**
 * Managed git worktrees. Any call may be killed at any point and repeated, by any replica, even while the first
 * is still running.
 */

export { abandonCreation, abandonRestore, purgeWorktree } from './cleanup.ts';
export { type CreateRequest, createWorktree } from './create.ts';
export { removeWorktree } from './remove.ts';
export { restoreWorktree } from './restore.ts';
export { refreshSourceRefs } from './source-refs.ts';
export { type Delivery, deliverWorktree, diffWorktree, type SyncResult, syncWorktree } from './sync.ts';
export type { Worktree } from './worktree.ts';
