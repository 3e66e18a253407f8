import {
  type ApprovalView,
  actingAs,
  allowMatchingRequests,
  decideApproval,
  decisionSchema,
  forbidden,
  isBarredFromAllowing,
  isMidCall,
  notFound,
  type Principal,
  parseOrRefuse,
  refuse,
  refuseIfSettled,
  requireScope,
  treeIdOf,
} from '@brood/shared';
import type { FoundApproval, Store } from '@brood/store';
import { controlledOrRefuse } from './actors.ts';
import type { AtMostOnce } from './idempotency.ts';

const WHAT = 'The approval';
const OPERATOR_REQUIRED =
  'A guest may deny this call, but not allow it. That takes an admin, or the producer that started the run, acting as itself.';

/** One commit for each run. After a crash the repeated request does the rest, and until then those stay pending. */
async function allowInTree(store: Store, { run: decided, approval }: FoundApproval): Promise<void> {
  const allowIn = (runId: string) =>
    store.transact(async (change) => {
      const { run, session } = await store.records.runWithSession(runId);
      if (run && session) allowMatchingRequests(change, session, run, approval);
    });
  await Promise.all((await store.approvals.askingRuns(treeIdOf(decided))).map(allowIn));
}

/** Only a request from outside comes here, so no model can decide. Its recorded answer holds no text of the run's. */
export async function decide(
  store: Store,
  once: AtMostOnce,
  { caller, named }: { caller: Principal; named: unknown },
  id: string,
  body: unknown,
): Promise<ApprovalView> {
  const find = async () => (await store.approvals.find(id)) ?? refuse(notFound(WHAT));
  await once(async (change) => {
    const decision = parseOrRefuse(decisionSchema, body);
    const [principal, { run, approval }] = [await actingAs(store, caller, named), await find()];
    controlledOrRefuse(principal, run, WHAT);
    refuseIfSettled(approval, change.now);
    if (decision.decision === 'allow' && isBarredFromAllowing(principal, approval))
      refuse(forbidden('operator_required', OPERATOR_REQUIRED));
    // Allowing these goes beyond the operator's policy. No guest's run asks, but a principal's scopes can be narrowed.
    if (decision.decision === 'allow' && isMidCall(approval)) requireScope(principal, 'operator.write');
    const [session, top] = await Promise.all([
      store.records.session(run.spec.sessionKey),
      decision.scope !== 'tree' || treeIdOf(run) === run.id ? run : store.records.run(treeIdOf(run)),
    ]);
    if (!session) return refuse(notFound(WHAT));
    decideApproval(change, { session, run, approval, top }, decision, caller.id);
    return true;
  });
  const decided = await find();
  if (decided.approval.outcome?.scope === 'tree') await allowInTree(store, decided);
  return (await store.approvals.views(caller, [decided]))[0] as ApprovalView;
}
