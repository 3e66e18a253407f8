// A call that `tools.ask` names is started once, and only after a decision that allows it. The first outcome holds.
import { approvalId, isEnded, isRefusal, pendingApprovals, type Run, toolCallKey, treeIdOf } from '@brood/shared';
import type { World } from '../world.ts';
import { broken } from './violation.ts';

const RESULT_CODES = { denied: 'approval_denied', expired: 'approval_expired', withdrawn: 'approval_withdrawn' };

export class Approvals {
  readonly #world: World;
  /** The approvals whose decision somebody was told had been taken. */
  readonly #acknowledged = new Set<string>();
  /** For each run, the position of its last reply, if it has asked about a call of that. */
  readonly #ofLastReply = new Map<string, number>();
  readonly #started = new Set<string>();

  constructor(world: World) {
    this.#world = world;
  }

  /** `calls` are those of the run's last reply that had no result. */
  onRun(before: Run | undefined, after: Run, calls: Map<number, { name: string }> | undefined): void {
    const { tally, outside, config, checker } = this.#world;
    const { approvals = [], calls: records = {} } = after.progress;
    for (const [place, old] of (before?.progress.approvals ?? []).entries()) {
      const outcome = approvals[place]?.outcome;
      if (old.outcome && JSON.stringify(old.outcome) !== JSON.stringify(outcome))
        broken(`approvals: ${approvalId(after.id, old)} was ${old.outcome.status}, and is now ${outcome?.status}`);
      if (!old.outcome && outcome) tally(`approval ${outcome.status}`);
    }
    for (const approval of approvals.slice(before?.progress.approvals?.length ?? 0)) {
      this.#ofLastReply.set(after.id, approval.call.reply);
      outside.onAsked(after, approval);
    }
    if (isEnded(after.state) && pendingApprovals(after).length > 0)
      broken(`approvals: ${after.id} ended, and still asks`);

    for (const key of Object.keys(records).filter((key) => !before?.progress.calls?.[key])) {
      const name = calls?.get(Number(key.split('-')[1]))?.name;
      if (!config.tools.ask?.includes(name)) continue;
      const approval = approvals.find(({ call }) => toolCallKey(call.reply, call.index) === key);
      const isAllowed = approval
        ? approval.outcome?.status === 'allowed'
        : checker.runs.get(treeIdOf(after)).progress.allowedForTree;
      isAllowed || broken(`approvals: ${after.id} started ${name} without leave`);
      !this.#started.has(`${after.id} ${key}`) || broken(`approvals: ${after.id} started ${name} twice`);
      this.#started.add(`${after.id} ${key}`);
    }
  }

  onReply(runId: string): void {
    this.#ofLastReply.delete(runId);
  }

  /** A call of the run's last reply has its result. */
  onResult(run: Run, index: number, result): void {
    const position = this.#ofLastReply.get(run.id);
    const approval = run.progress.approvals?.find(({ call }) => call.reply === position && call.index === index);
    if (!approval) return;
    const { status, answer } = approval.outcome ?? broken(`approvals: ${run.id} went on without an outcome`);
    const isTrue =
      status === 'allowed'
        ? this.#started.has(`${run.id} ${toolCallKey(position, index)}`)
        : result.code === RESULT_CODES[status] && result.answer === answer;
    isTrue || broken(`approvals: a call of ${run.id} was ${status}, and its result is ${JSON.stringify(result)}`);
  }

  onAnswer({ approvalId: id, body }, reply): void {
    if (isRefusal(reply)) return;
    !this.#acknowledged.has(id) || broken(`approvals: two people were told that they had decided ${id}`);
    this.#acknowledged.add(id);
    const status = body.answer ? 'answered' : { allow: 'allowed', deny: 'denied' }[body.decision];
    reply.status === status || broken(`approvals: ${id} is ${reply.status}, though it was acknowledged as ${status}`);
  }
}
