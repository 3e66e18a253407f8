export { Batches } from './batches.ts';
export type { Checkpoint } from './checkpoints/checkpoint.ts';
export { deleteCheckpointsUnder, eraseCheckpointTasks } from './checkpoints/erase.ts';
export { takeCheckpoints } from './checkpoints/take.ts';
export { type CheckpointList, listCheckpoints, type Restored, saveCheckpoint, undo } from './checkpoints/undo.ts';
export { listSome, WorktreeError } from './errors.ts';
export {
  entryAt,
  keyOf,
  makeFolders,
  nameAsText,
  namesIn,
  pinFolder,
  readSmallFile,
  realPathOf,
  within,
} from './files.ts';
export { makeGitDir, quoted } from './git-dir.ts';
export { type History, headCommit, OPERATION_FILES, readHistory } from './history.ts';
export { INDEX_FILES, linkGitFiles, OBJECT_FILES } from './link-git-files.ts';
export { findTop, gitDirOf, locate } from './locate-repository.ts';
export { type MergeOutcome, UserCheckout } from './merge.ts';
export { packObjects, sendObjects } from './objects.ts';
export { hasBroodRefs, type RefUpdate, readRefs, retryOnConflict, updateRefs, waitForLock } from './refs.ts';
export { removeFolder } from './remove-folder.ts';
export { cannotBorrow, isCheckedOut, isPartialClone, objectsOf, openRepository } from './repository.ts';
export {
  commitTree,
  findCommit,
  type GitLocation,
  git,
  gitDeduplicated,
  gitLine,
  gitList,
  signature,
} from './run-git.ts';
export { readSettings, type Settings } from './source-settings.ts';
export { listChanges, listUntracked, SUBMODULE_MODE, stageChanges, updateIndex, writeTree } from './working-files.ts';
