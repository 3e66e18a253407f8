import type { Brood, Decision } from '@brood/client';
import { type ClientFlags, connect } from '../connect.ts';
import { runIdOf } from '../lookup.ts';
import { describeApproval, outcomeOf } from '../terminal/approval-text.ts';
import { shortId } from '../terminal/format.ts';
import { printJson } from '../terminal/text.ts';

/** The run's part of an id may be cut short, as anywhere else. */
async function idOf(brood: Brood, target: string): Promise<string> {
  const [, run, number] = /^([0-9a-f-]+)\.(\d+)$/i.exec(target) ?? [];
  if (!run) throw new Error(`"${target}" is not an approval's id, such as 3f2a91c0.1: see \`brood approvals\``);
  // A run that has waited for long may be too old to be found by its first characters.
  const [asking, other] = new Set(
    (await brood.approvals.list()).map(({ runId }) => runId).filter((runId) => runId.startsWith(run)),
  );
  return `${asking && !other && run.length >= shortId(asking).length ? asking : await runIdOf(brood, run)}.${number}`;
}

export async function list(run: string | undefined, flags: ClientFlags): Promise<void> {
  const brood = await connect(flags);
  const approvals = await brood.approvals.list(run ? { runId: await runIdOf(brood, run), status: 'all' } : {});
  if (flags.json) return printJson(approvals);
  if (approvals.length === 0) return console.error(run ? 'That run has asked nothing.' : 'Nothing waits for you.');
  console.log(approvals.map(describeApproval).join('\n\n'));
}

export async function decide(target: string, decision: Decision, flags: ClientFlags): Promise<void> {
  if (process.env.STARTED_BY_BROOD) throw new Error("only a person may decide, and this command is an agent's");
  const brood = await connect(flags);
  const approval = await brood.approvals.decide(await idOf(brood, target), decision);
  if (flags.json) return printJson(approval);
  console.log(outcomeOf(approval, { elsewhere: false }));
}
