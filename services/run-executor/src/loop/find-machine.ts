import { mkdirSync } from 'node:fs';
import { DiskQuota, type HostAsker, isWithin, localMachine, type Machine, toolOptionsOf } from '@brood/machines';
import {
  attachmentsFolder,
  firstCommandsFolder,
  guestFolder,
  type ServiceContext,
  workingFolderOf,
} from '@brood/service';
import { type Actor, hasOwnWorkspace, isGuest, isInOwnWorkspace, isReadOnly, isSandboxed, own } from '@brood/shared';
import { foldersOf } from '../context/folders.ts';
import { sharedSkillFolders } from '../context/shared-skills.ts';
import { hostRequestsOf } from '../tools/approvals/ask-for-host.ts';
import type { MachineSource } from '../tools/machine/turn-machine.ts';
import { RunFailure } from '../turn/early-exits.ts';
import { hidingFor } from '../turn/hidden-paths.ts';
import type { Turn } from '../turn/turn.ts';
import { awaitBorrowed } from './borrowed-workplace.ts';

function quotaOf({ dataDir }: ServiceContext, { config, authority: { principal } }: Actor): DiskQuota | undefined {
  if (!hasOwnWorkspace(principal)) return undefined;
  return new DiskQuota({ folder: guestFolder(dataDir, principal.id), maxMb: config.principals.maxDiskMb });
}

function machineHere(
  context: ServiceContext,
  actor: Actor,
  hostAsker: HostAsker | undefined,
  onlyReads = false,
): Machine {
  const { agent, session } = actor;
  const { root, cwd, readable = [], writable } = workingFolderOf(actor, context.dataDir);
  if (isInOwnWorkspace(actor)) mkdirSync(root, { recursive: true });
  const isWorktree = session.place?.worktreeOf !== undefined;
  // The operator's caches hold the private packages of all their projects. A guest that shares the operator's
  // workspace gets them along with a repository, and one with a workspace of its own never does.
  const { principal } = actor.authority;
  const withCaches = !isGuest(principal) || (isWorktree && !hasOwnWorkspace(principal));
  const skills = sharedSkillFolders(actor);
  return localMachine({
    root,
    cwd,
    readable: [
      ...readable,
      ...skills,
      ...(session.attachmentsId ? [attachmentsFolder(context.dataDir, session.attachmentsId)] : []),
    ],
    writable,
    // A repository's set-up script runs with the network, so no session that works in the source may write it.
    frozen: isWorktree || isInOwnWorkspace(actor) ? [] : ['.brood'],
    ...hidingFor(context, actor, root, skills),
    readOnly: isReadOnly(agent, session) || (onlyReads && isSandboxed(actor)),
    sandbox: isSandboxed(actor) && {
      network: !onlyReads && agent.sandbox.network,
      hostAsker: onlyReads ? undefined : hostAsker,
      limits: agent.sandbox.limits,
      lowPriority: isGuest(principal),
      tools: toolOptionsOf(actor.config, agent, { withCaches, isTenants: hasOwnWorkspace(principal) }),
      marksFolder: firstCommandsFolder(context.dataDir),
    },
    quota: quotaOf(context, actor),
    isWorktree,
  });
}

/** The top of the worktree or the workspace, or of a repository that is in neither. */
function topHere({ dataDir }: ServiceContext, actor: Actor): string {
  const { root, cwd, inRepository } = foldersOf(actor, dataDir);
  const { workspace } = actor.agent;
  if (actor.session.place?.worktreeOf !== undefined || isInOwnWorkspace(actor)) return root;
  return isWithin(workspace, cwd) ? workspace : (inRepository[0] ?? workspace);
}

/** The machine on which a session's tools run. One that is placed never falls back to this host. */
export async function findMachine(turn: Turn): Promise<MachineSource> {
  const { actor, executor } = turn;
  const { session, config } = actor;
  const withReady = (kind: 'worktree' | 'machine', key: string) =>
    key === session.key ? session : awaitBorrowed(turn, kind, key);
  const ownerKey = session.machineOf ?? session.place?.worktreeOf;
  if (ownerKey !== undefined) await withReady('worktree', ownerKey);
  if (!session.machineOf) {
    const { cwd } = workingFolderOf(actor, executor.dataDir);
    return {
      cwd,
      top: () => topHere(executor, actor),
      system: `${process.platform} ${process.arch}`,
      open: (onlyReads) => machineHere(executor, actor, hostRequestsOf(turn), onlyReads),
    };
  }

  const { worktree, placement } = await withReady('machine', session.machineOf);
  const profile = own(config.cloudWorkers.profiles, placement?.profileId ?? '');
  if (worktree?.status !== 'ready' || placement?.machine.status !== 'ready' || !profile) {
    throw new RunFailure(
      'workplace_gone',
      `Its machine is gone, or its profile "${placement?.profileId}" is no longer configured.`,
    );
  }
  const { address } = placement.machine;
  const { placeOn, remoteMachine } = await import('@brood/remote');
  const folder = placeOn(address, worktree.checkout);
  return {
    cwd: folder.cwd,
    top: () => folder.root,
    system: placement.os,
    open: () => remoteMachine(address, profile, folder),
  };
}
