// Where a session works: its folder, its managed worktree, and the machine that it is placed on.
import type { Address, MachineChoice } from '../config/placement.ts';

/** Where tools run. Without one, in the agent's workspace. */
export interface WorkingFolder {
  /** The folder that tools are confined to. */
  root: string;
  cwd: string;
  readable?: string[];
  writable?: string[];
  /** The session whose managed worktree this is. */
  worktreeOf?: string;
  /** It is a project, which the session's children work in too. A registered one has an id. */
  project?: { id?: string };
  /** Its root is a guest's own workspace. */
  own?: true;
}

/** What sets up a new worktree: a project's command, or failing that for an admin the repository's own script. */
export type WorktreeSetup = { command: string; projectPath: string } | 'script';

export interface WorktreeRequest {
  id: string;
  name: string;
  baseRef?: string;
  carryChanges?: boolean;
  /** The guest that it is for, whose branch is kept in a repository of its own. */
  guestId?: string;
  /** The checkout to start from, with the session that manages it if one does; or a repository to clone. */
  source: Pick<WorkingFolder, 'cwd' | 'worktreeOf' | 'project'> | { gitUrl: string };
}

/** The provisioner's own record of a checkout, of which others read only these fields. */
export interface Checkout {
  path: string;
  cwd: string;
  branch: string;
  base: string;
  readable: string[];
  writable: string[];
  submodules?: { path: string }[];
  hasDependencies?: boolean;
  /** Tells which secret files are hidden from its child: all but those allowed, and those that the child wrote. */
  secrets?: { allow?: string[]; written?: { folder: string; owner: string } };
}

/** How much history a placed machine gets: enough for `git log` to show how the project is worked on. */
export const PLACED_HISTORY_COMMITS = 50;

export type ObjectFormat = 'sha1' | 'sha256';

const SHA256_HEX_LENGTH = 64;

export const objectFormatOf = (commit: string): ObjectFormat =>
  commit.length === SHA256_HEX_LENGTH ? 'sha256' : 'sha1';

export interface RequestedWorktree {
  status: 'requested';
  setup?: WorktreeSetup;
  request: WorktreeRequest;
}

/** A worktree that has been created. It keeps its checkout's record after removal, so that it can be restored. */
export interface CreatedWorktree {
  status: 'ready' | 'removing' | 'removed';
  setup?: WorktreeSetup;
  checkout: Checkout;
  /** The operation that has been requested and has not finished. */
  order?: 'remove' | 'restore';
  /** Why the last removal or restoring failed. */
  error?: string;
  /** It was restored by hand, and is idle only from then on. */
  restoredAt?: number;
  snapshot?: string;
}

export type ManagedWorktree = RequestedWorktree | CreatedWorktree;

export type PlacedMachine =
  | { status: 'absent' }
  /** `id` is recorded before anything is made, so a machine is never unaccounted for. */
  | { status: 'provisioning' | 'releasing'; id: string }
  | { status: 'ready'; id: string; address: Address };

export interface Placement extends MachineChoice {
  profileId: string;
  machine: PlacedMachine;
  /** A session below waits for the machine to be made again. */
  wanted?: true;
  /** Ended runs whose work is still on the machine. */
  unfetched?: string[];
  /** The worktree may have a commit that the machine lacks, which must be sent before the next turn. */
  isBehind?: true;
  /** What is wrong with the work that was last fetched, or why a wanted machine could not be made. */
  warning?: string;
}
