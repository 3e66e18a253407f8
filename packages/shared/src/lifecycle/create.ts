// Creates sessions and runs.
import { cappedTimeout } from '../config/agents.ts';
import type { Config } from '../config/config.ts';
import { harnessModel } from '../config/harnesses.ts';
import type { Budget } from '../config/schema.ts';
import { usableModels } from '../policy/actor.ts';
import type { Run } from '../records/run.ts';
import type { Progress } from '../records/run-progress.ts';
import type { Account, RunSpec } from '../records/run-spec.ts';
import type { Session } from '../records/session.ts';
import { NO_USAGE, UNKNOWN_MODEL } from '../records/usage.ts';
import { addToLedger } from './budget.ts';
import type { Change } from './change.ts';
import { queueTurn } from './turn-queue.ts';

type SessionDraft = Pick<Session, 'key' | 'kind' | 'agentId' | 'principalId' | 'sandboxed'> & Partial<Session>;

export function openSession(change: Change, draft: SessionDraft): Session {
  const id = change.newId();
  return change.saveSession({
    version: 0,
    incarnation: id,
    transcriptId: id,
    ancestors: [],
    depth: 0,
    createdAt: change.now,
    updatedAt: change.now,
    settings: {},
    past: [],
    historyFrom: 0,
    contextFrom: 0,
    open: [],
    turns: [],
    ...draft,
  });
}

export type RunDraft = Pick<RunSpec, 'origin' | 'task' | 'requester' | 'authority'> &
  Partial<Omit<RunSpec, 'accounts'>> & {
    /** The accounts of the tree it joins. Without any it starts a tree. */
    accounts?: Account[];
    budget?: Budget;
    /** Its requester is not told how it ends. */
    quiet?: boolean;
    progress?: Partial<Progress>;
    /** It goes ahead of the session's other queued turns. */
    next?: boolean;
  };

/** The caps that were asked for, within the operator's. */
export function treeAccount({ budgets: { tree } }: Config, id: string, budget: Budget | undefined): Account {
  const lower = (a?: number, b?: number) => (a === undefined || b === undefined ? (a ?? b) : Math.min(a, b));
  return { id, tokens: lower(tree.tokens, budget?.tokens), usd: lower(tree.usd, budget?.usd) };
}

function accountsFor(
  change: Change,
  id: string,
  inherited: Account[] | undefined,
  budget: Budget | undefined,
): Account[] {
  if (inherited) return budget ? [...inherited, { id, ...budget }] : inherited;
  return [treeAccount(change.config, id, budget)];
}

/** The model that a run will call first, unless the configuration changes before then. */
function firstModel(change: Change, stored: Session, { authority, settings }: RunDraft): string {
  const { config } = change;
  const session = change.session(stored);
  const harness = session.harness && config.harnesses.get(session.agentId)?.harness;
  if (harness) return harnessModel(harness);
  const chosen = { ...session, settings: { ...session.settings, ...settings } };
  const [model] = usableModels({ config, agent: change.agent(session.agentId), session: chosen, authority });
  return model?.ref ?? UNKNOWN_MODEL;
}

/** Admits a run and queues its first turn. */
export function openRun(change: Change, session: Session, draft: RunDraft): Run {
  const { accounts, budget, quiet, progress, next, ...spec } = draft;
  const { key, incarnation, agentId, ancestors, taskTimeoutSeconds, open, lastRunId } = change.session(session);
  const agent = change.agent(agentId);
  const id = change.newId();
  const needsDelivery = !quiet && (spec.requester.kind === 'session' || spec.requester.deliverTo !== undefined);
  const { startAt = 0 } = spec;
  const isDelayed = startAt > change.now;
  if (isDelayed) change.add({ type: 'enqueue', kind: 'wake', id, at: startAt });
  const run = change.saveRun({
    id,
    version: 0,
    spec: {
      sessionKey: key,
      incarnation,
      agentId,
      ancestors,
      lineage: [],
      kind: taskTimeoutSeconds === undefined ? 'root' : 'child',
      first: (change.sessions.get(key)?.before.version === 0 && lastRunId === undefined) || undefined,
      createdAt: change.now,
      order: change.now,
      timeoutSeconds: cappedTimeout(agent, taskTimeoutSeconds ?? agent.timeoutSeconds),
      accounts: accountsFor(change, id, accounts, budget),
      ...spec,
    },
    state: isDelayed ? { status: 'waiting', wait: { for: 'start', deadline: startAt } } : { status: 'queued' },
    progress: { usage: NO_USAGE, model: firstModel(change, session, draft), ...progress },
    delivery: { status: needsDelivery ? 'pending' : 'not_required' },
  });
  addToLedger(change, run, { runs: 1 });
  change.saveSession(session, { open: [...open, id], lastRunId: id, updatedAt: change.now, archivedAt: undefined });
  queueTurn(change, session, run, { next });
  return run;
}
