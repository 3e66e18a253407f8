import type { Agent } from '../config/agents.ts';
import type { Config } from '../config/config.ts';
import type { Project } from '../config/projects.ts';
import type { Actor } from '../policy/actor.ts';
import type { Authority } from '../records/authority.ts';
import type { WorkingFolder } from '../records/location.ts';
import type { OutsideRequester } from '../records/run-spec.ts';
import type { Segment } from '../records/transcript.ts';
import { own } from '../text.ts';
import type { SpawnArgs } from './schema.ts';

/** Who is spawning. */
export interface Spawner {
  config: Config;
  authority: Authority;
  /** The spawning session. An outside spawn has none. */
  parent?: Actor;
  /** Where the result goes if not to the parent. */
  outside?: OutsideRequester;
  /** An outside spawn's. A run's children have that run's. */
  priority?: number;
  attended?: boolean;
  startAt?: number;
  scheduleId?: string;
}

/** What a `cwd` turned out to be. */
export interface InspectedFolder {
  /** With links resolved. */
  path: string;
  /** The agents in whose workspaces it lies, each with that workspace's real path. */
  workspaces: Map<string, string>;
  /** A guest's own workspace stands for that of every agent. */
  isOwn?: true;
  /** The managed worktree of the spawner's tree in which it lies. */
  worktree?: WorkingFolder;
  /** It lies within what the parent's tools can reach. */
  withinParent: boolean;
}

/** What has to be looked up before a spawn can be validated. */
export interface SpawnFacts {
  /** The parent session's counters. */
  count(counter: string): number;
  treeSpawns: number;
  /** The principal's unfinished runs. */
  backlog: number;
  /** A text says why the `cwd` is unusable. */
  folder?: InspectedFolder | string;
  fork?: { segments: Segment[]; tokens: number };
  /** For a spawn that names or inherits a project, or wants a worktree. */
  projects?: Project[];
  /** A placement service is running. */
  canPlace: boolean;
  /** What `resumeSessionId` names, if it is this requester's. */
  harnessSession?: { cwd: string };
  outputSchemaProblem?: string;
  /** A model of the child's that has no price, if dollars are capped. */
  unpricedModel?: string;
}

/** A spawn with everything that the rules need to check it. */
export interface SpawnRequest extends Spawner {
  args: SpawnArgs;
  /** The agent it would run as; absent if `agentId` names none. */
  target?: Agent;
  facts: SpawnFacts;
}

export function groupOf({ args, parent }: Pick<SpawnRequest, 'args' | 'parent'>): string | undefined {
  return args.collect ? (args.groupId?.toWellFormed() ?? parent?.run?.id ?? 'default') : undefined;
}

export const hasThreads = ({ config, session }: Actor): boolean =>
  session.conversation !== undefined && own(config.channels, session.conversation.channel)?.threads === true;

export function wantsFork({ args, config, parent, target }: ParsedSpawn): boolean {
  if (args.context) return args.context === 'fork';
  return args.thread === true && config.threadBindings.defaultSpawnContext === 'fork' && target === parent?.agent;
}

/** A spawn before its facts have been looked up. */
export type ParsedSpawn = Omit<SpawnRequest, 'facts'>;
