import type { ServiceContext } from '@brood/service';
import { budgetView, type DeliverTo, type Run } from '@brood/shared';
import type { Claim, Store } from '@brood/store';

/** The operator's choice, or else where the result of the run's tree goes. */
async function destinationFor({ config, records }: Store, run: Run): Promise<DeliverTo | undefined> {
  if (config.budgets.warnings.deliverTo) return config.budgets.warnings.deliverTo;
  const [topId] = run.spec.lineage;
  const requester = (topId === undefined ? run : await records.run(topId))?.spec.requester;
  return requester?.kind === 'outside' ? requester.deliverTo : undefined;
}

/** Says once that a principal nears its cap. If this run has nowhere to say it, a later one will. */
export async function warnOfBudget({ store, log }: ServiceContext, item: string, claim: Claim): Promise<void> {
  const [runId = '', accountId = ''] = item.split('/');
  const warned = await store.transact(async (change) => {
    const [run, ledger] = await Promise.all([store.records.run(runId), store.budgets.ledger(accountId)]);
    if (!run || ledger.warnings > 0) return;
    const account = await store.budgets.accountOf(run.spec.authority.principal.id, store.config);
    const to = await destinationFor(store, run);
    if (!to || account?.id !== accountId) return;
    change.add({ type: 'addToLedger', accountId, add: { warnings: 1 }, max: { warnings: 1 } });
    const body = { ...budgetView(account, ledger) };
    change.add({ type: 'send', outbound: { id: change.newId(), to, type: 'budget_warning', body, attempts: 0 } });
    return body;
  }, claim);
  if (warned) log.warn({ principal: warned.principal, left: warned.left }, 'a principal nears its cap');
}
