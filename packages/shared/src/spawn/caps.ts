// The caps on spawning. Each is checked here to explain a refusal, and again by the commit, which is what makes it hold.

import type { Agent } from '../config/agents.ts';
import type { Config } from '../config/config.ts';
import type { Change } from '../lifecycle/change.ts';
import { CHILDREN_COUNTER, groupCounters } from '../records/counters.ts';
import { type Run, treeIdOf } from '../records/run.ts';
import { groupOf, type ParsedSpawn, type SpawnRequest } from './request.ts';
import { forbiddenSpawn, type SpawnRule } from './violation.ts';

interface Cap {
  counter: string;
  max: number;
  setting: string;
  code: string;
  counts: string;
  advice: string;
}

/** The cap on a session's unfinished children, or with a group, on that group's. */
export function capOfSlot({ tools }: Config, spawner: Agent, groupId: string | undefined): Cap {
  if (groupId === undefined) {
    return {
      counter: CHILDREN_COUNTER,
      max: spawner.subagents.maxChildrenPerAgent,
      setting: 'subagents.maxChildrenPerAgent',
      code: 'max_children',
      counts: 'unfinished children of this session',
      advice: 'Wait for one to finish, or cancel one.',
    };
  }
  return {
    counter: groupCounters(groupId).open,
    max: tools.swarm.maxChildrenPerGroup,
    setting: 'tools.swarm.maxChildrenPerGroup',
    code: 'max_group_children',
    counts: 'unfinished collectors in this group',
    advice: 'Wait for some with agents_wait.',
  };
}

/** The parent's counters that this spawn raises. The first falls again when the child ends. */
export function capsOn(request: ParsedSpawn): Cap[] {
  const { parent, config } = request;
  if (!parent) return [];
  const groupId = groupOf(request);
  const slot = capOfSlot(config, parent.agent, groupId);
  if (groupId === undefined) return [slot];
  return [
    slot,
    {
      counter: groupCounters(groupId).total,
      max: config.tools.swarm.maxTotalPerGroup,
      setting: 'tools.swarm.maxTotalPerGroup',
      code: 'max_group_total',
      counts: 'collectors in this group in all',
      advice: 'Another batch needs another groupId.',
    },
  ];
}

export const capReached = ({ code, max, counts, setting, advice }: Cap) =>
  forbiddenSpawn(code, `There are ${max} ${counts}, the limit of ${setting}. ${advice}`);

export const treeSpawnLimitReached = (max: number) =>
  forbiddenSpawn(
    'max_tree_spawns',
    `This tree has started ${max} runs, the limit of budgets.tree.spawns. Do the rest yourself.`,
  );

export const backlogFull = (max: number) =>
  forbiddenSpawn('backlog_full', `This principal has ${max} unfinished runs, the limit of principals.maxBacklog.`);

export const CAP_RULES: SpawnRule[] = [
  (request) => {
    const full = capsOn(request).find(({ counter, max }) => request.facts.count(counter) >= max);
    return full && capReached(full);
  },
  ({ parent, facts, config: { budgets } }) =>
    parent?.run && facts.treeSpawns >= budgets.tree.spawns && treeSpawnLimitReached(budgets.tree.spawns),
  ({ parent, facts, config: { principals } }) =>
    !parent?.run && facts.backlog >= principals.maxBacklog && backlogFull(principals.maxBacklog),
];

/** Counts a run that an agent started against its tree. */
export function countTreeSpawn(change: Change, parent: Run): void {
  change.add({
    type: 'addToLedger',
    accountId: treeIdOf(parent),
    add: { spawns: 1 },
    max: { spawns: change.config.budgets.tree.spawns },
  });
}

export function occupyCaps(change: Change, request: SpawnRequest): void {
  const { parent, authority, config } = request;
  for (const { counter, max } of capsOn(request)) {
    if (parent) change.add({ type: 'count', sessionKey: parent.session.key, counter, by: 1, max });
  }
  // Nothing with unfinished work below it is archived.
  if (parent?.session.archivedAt !== undefined) change.saveSession(parent.session, { archivedAt: undefined });
  if (parent?.run) countTreeSpawn(change, parent.run);
  else change.add({ type: 'expectBacklog', principalId: authority.principal.id, max: config.principals.maxBacklog });
}
