// A request from a harness, command or download that is running. These cannot move, so the turn waits on its executor.
// They ask while the turn takes other steps, so each request has commits of its own.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type ApprovalDraft,
  type ApprovalOutcome,
  expireApprovals,
  ignoring,
  LIMITS,
  openApprovals,
  wakeIfDecided,
  withdrawMidCall,
} from '@brood/shared';
import type { Turn } from '../../turn/turn.ts';
import { audienceOf, notAllowedForTree, POLL_MS } from './ask-person.ts';

export type Verdict = Pick<ApprovalOutcome, 'status' | 'message'>;

const RUN_ENDED: Verdict = { status: 'withdrawn', message: 'Its run ended.' };
const TOO_MANY: Verdict = {
  status: 'withdrawn',
  message: `A run may ask a person only ${LIMITS.approvalsPerRun} times.`,
};

/** Resolves to its number, unless the run may ask no more. */
async function raise(turn: Turn, draft: ApprovalDraft): Promise<number | undefined> {
  const { store, claim } = turn;
  const audience = await audienceOf(turn);
  return store.transact(async (change) => {
    const run = await store.records.run(claim.member);
    const asked = run?.progress.approvals?.length ?? 0;
    if (!run || asked >= LIMITS.approvalsPerRun) return undefined;
    openApprovals(change, run, [draft], audience);
    return asked + 1;
  }, claim);
}

/** It needs no claim, which may have gone with the turn. */
function expireOrWithdraw({ store, claim }: Turn, number: number): Promise<void> {
  return store.transact(async (change) => {
    const { run, session } = await store.records.runWithSession(claim.member);
    if (!run || !session) return;
    expireApprovals(change, run);
    withdrawMidCall(change, run, (one) => one.number === number);
    // The run's next calls may have parked it behind this request.
    if (run.state.status === 'waiting' && run.state.wait.for === 'approval') wakeIfDecided(change, session, run);
  });
}

async function outcomeOf(turn: Turn, number: number, signal: AbortSignal): Promise<Verdict> {
  const { store, claim } = turn;
  for (;;) {
    const approval = (await store.records.run(claim.member))?.progress.approvals?.[number - 1];
    if (!approval || approval.outcome) return approval?.outcome ?? RUN_ENDED;
    if (signal.aborted || store.now() >= approval.expiresAt) await expireOrWithdraw(turn, number);
    else await sleep(POLL_MS, undefined, { signal }).catch(ignoring('ABORT_ERR'));
  }
}

/** Asks, and waits without spending the run's time limit. The request is withdrawn if `gone` aborts. */
export async function askMidCall(turn: Turn, draft: ApprovalDraft, gone: AbortSignal): Promise<Verdict> {
  if ((await notAllowedForTree(turn, [draft])).length === 0) return { status: 'allowed' };
  const signal = AbortSignal.any([gone, turn.signal]);
  if (signal.aborted) return RUN_ENDED;
  const number = await raise(turn, draft);
  return number === undefined ? TOO_MANY : turn.untimed.during(outcomeOf(turn, number, signal));
}

/** Why it was not allowed, for a model. Undefined if it was. */
export function refusalOf({ status, message }: Verdict): string | undefined {
  if (status === 'allowed') return undefined;
  if (status === 'expired') return 'A person was asked, and nobody decided in time.';
  if (status === 'withdrawn') return `No person decided on it. ${message}`;
  return message ? `A person denied it, and said: ${JSON.stringify(message)}` : 'A person denied it.';
}
