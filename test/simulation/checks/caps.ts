// Caps, lanes and turns, counted from the runs themselves and held against the configuration.
import { CHILDREN_COUNTER, groupCounters, type Run, treeIdOf } from '@brood/shared';
import type { World } from '../world.ts';
import { broken } from './violation.ts';

const spawnerOf = ({ spec }: Run) => (spec.origin === 'spawn' ? spec.ancestors.at(-1) : undefined);

function atMost(max: number, runs: Run[], what: string): void {
  runs.length <= max || broken(`caps: ${runs.map(({ id }) => id)} are more than ${max} ${what}`);
}

/** For a run that is new, or whose status has changed. */
export function checkCaps({ db, config, checker }: World, run: Run, isNew: boolean): void {
  const { subagents } = config.agents.get(run.spec.agentId);
  const { swarm } = config.tools;
  const { groupId, sessionKey, ancestors, origin, lineage } = run.spec;
  const live = db.unfinished();
  const isSibling = (other: Run) => other.spec.origin === 'spawn' && spawnerOf(other) === spawnerOf(run);

  if (run.state.status === 'running') {
    // A turn lasts while its calls wait, and while it changes executor.
    const inTurn = live.filter(({ state }) => state.status === 'running' || state.resumes || state.wait?.turn);
    const here = inTurn.filter(({ spec }) => spec.sessionKey === sessionKey);
    here.length === 1 || broken(`one turn: ${here.map(({ id }) => id)} have turns in one session`);
    if (origin === 'spawn') {
      const inLane = (other: Run) => ancestors.length === 0 || !other.spec.groupId === !groupId;
      const running = live.filter((other) => other.state.status === 'running' && isSibling(other) && inLane(other));
      const below = groupId ? swarm.maxConcurrent : subagents.maxConcurrent;
      const max = ancestors.length > 0 ? below : (config.principals.maxConcurrent ?? Number.POSITIVE_INFINITY);
      atMost(max, running, 'running in one lane');
    }
  }
  if (!isNew) return;

  if (lineage.length > 0) {
    const tree = [...checker.runs.values()].filter((other) => treeIdOf(other) === treeIdOf(run));
    const agentMade = tree.filter(({ spec }) => spec.lineage.length > 0 && !spec.retryOf);
    atMost(config.budgets.tree.spawns, agentMade, 'spawns in one tree');
  } else if (origin === 'spawn') atMost(config.principals.maxBacklog, live, 'in a backlog');
  if (!spawnerOf(run)) return;
  const { depth } = db.sessions.get(sessionKey);
  depth <= subagents.maxSpawnDepth || broken(`caps: ${run.id} is at depth ${depth}`);
  const siblings = live.filter((other) => isSibling(other) && other.spec.groupId === groupId);
  atMost(groupId ? swarm.maxChildrenPerGroup : subagents.maxChildrenPerAgent, siblings, 'unfinished children');
}

/** No slot is leaked, and none given back twice. */
export function checkCounters({ db }: World): void {
  const live = db.unfinished();
  const slotOf = ({ spec }: Run) => (spec.groupId ? groupCounters(spec.groupId).open : CHILDREN_COUNTER);
  const compare = (key: string, counter: string) => {
    const taken = live.filter((run) => spawnerOf(run) === key && slotOf(run) === counter).length;
    const counted = db.counters.of(key, counter);
    counted === taken || broken(`slots: ${key} counts ${counted} for ${counter}, and has ${taken}`);
  };
  for (const run of live) if (spawnerOf(run)) compare(spawnerOf(run), slotOf(run));
  for (const [key, counters] of db.counters)
    for (const counter in counters) if (!counter.startsWith(groupCounters('').total)) compare(key, counter);
}
