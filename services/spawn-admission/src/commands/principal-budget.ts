// Refuses at once the new runs that their principal's cap would fail at their first model call.
import {
  type Change,
  forbidden,
  HARNESS_UNDER_CAP,
  invalid,
  periodCapReached,
  type Run,
  refuse,
  spentCap,
  unpricedRefusal,
  usableModels,
} from '@brood/shared';
import type { Store } from '@brood/store';
import { unpricedModel } from './spawn-lookups.ts';

async function checkRun({ budgets }: Store, change: Change, run: Run): Promise<void> {
  const { config } = change;
  const { authority, sessionKey, agentId, startAt = 0 } = run.spec;
  const account = await budgets.accountOf(authority.principal.id, config);
  if (!account) return;
  const session = change.sessions.get(sessionKey)?.after;
  if (session?.harness) refuse(invalid('acp_budget', HARNESS_UNDER_CAP));
  const models = () => (session ? usableModels({ config, agent: change.agent(agentId), session, run, authority }) : []);
  const unpriced = await unpricedModel([account], models);
  if (unpriced) refuse(unpricedRefusal(unpriced));
  if (startAt >= account.resetsAt || !spentCap(account, await budgets.ledger(account.id))) return;

  // The cap may have been raised a moment ago.
  const latest = await budgets.accountOf(authority.principal.id, config, { fresh: true });
  const unit = latest && spentCap(latest, await budgets.ledger(latest.id));
  if (latest && unit) refuse(forbidden('budget_exceeded', periodCapReached(latest, unit)));
}

export async function checkPrincipalBudgets(store: Store, change: Change): Promise<void> {
  for (const { before, after } of change.runs.values())
    if (before.version === 0 && after && after.spec.origin !== 'results') await checkRun(store, change, after);
}
