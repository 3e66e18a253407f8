import type { Brood, RunView } from '@brood/client';
import { type ClientFlags, connect } from '../connect.ts';
import { answerOf } from '../follow.ts';
import { runIdOf } from '../lookup.ts';
import { describeApproval } from '../terminal/approval-text.ts';
import { drawTree } from '../terminal/draw-tree.ts';
import { elapsed, formatUsage, paint, pluralise, STATUS_STYLES, shortId, titleOf, waitOf } from '../terminal/format.ts';
import { RunTree } from '../terminal/run-tree.ts';
import { oneLine, printable, printJson } from '../terminal/text.ts';

/** `brood ls --tree` lists them all. */
const MAX_TREE_ROWS = 40;
const PIPE_COLUMNS = 120;

export async function show(target: string, flags: ClientFlags & { task?: boolean }): Promise<void> {
  const brood = await connect(flags);
  const run = await brood.getRun(await runIdOf(brood, target), { wholeTask: flags.task });
  if (flags.json) return printJson(run);

  const tree = await treeOf(brood, run);
  const approvals = await brood.approvals.list({ sessionKey: run.sessionKey });
  const facts = Object.entries(factsOf(run)).filter(([name, value]) => value && !(flags.task && name === 'Task'));
  const sections = [
    `${paint('bold', titleOf(run))}  ${paint(STATUS_STYLES[run.status], run.status)}`,
    facts.map(([name, value]) => `${paint('dim', name.padEnd(9))} ${oneLine(value ?? '')}`).join('\n'),
    tree.nodes.length > 1 &&
      drawTree(tree, process.stdout, process.stdout.columns || PIPE_COLUMNS, MAX_TREE_ROWS).join('\n'),
    ...tree.nodes.map(({ run: paused }) => paused.question && describeQuestion(paused)),
    ...approvals.filter(({ runId }) => tree.node(runId)).map(describeApproval),
    flags.task && `${paint('dim', 'Task:')}\n${printable(run.task)}`,
    answerOf(run),
    run.check?.output && `${paint('dim', 'Its check printed:')}\n${printable(run.check.output)}`,
    run.partialResult && `${paint('dim', 'Partial answer:')}\n${printable(run.partialResult)}`,
  ];
  console.log(sections.filter(Boolean).join('\n\n'));
}

const describeQuestion = (run: RunView): string =>
  `${paint('dim', `${titleOf(run)} has paused. Reply with \`brood send ${shortId(run.runId)} TEXT\`:`)}\n${printable(run.question ?? '')}`;

function formatUnknown({ unknownTokens, unknownUsd }: NonNullable<RunView['treeUsage']>): string | undefined {
  if (unknownTokens === 0) return undefined;
  const most = formatUsage({ totalTokens: unknownTokens, usd: unknownUsd });
  return `up to ${most} more, charged to the budget for calls that were stopped or lost`;
}

function factsOf(run: RunView): Record<string, string | undefined> {
  const { worktree, treeUsage } = run;
  const diffstat = worktree?.diffstat;
  return {
    Run: run.runId,
    Session: run.sessionKey,
    Principal: run.principal,
    Model: run.model,
    Key: run.idempotencyKey,
    Metadata: JSON.stringify(run.metadata),
    Parent: run.parentRunId,
    'Retry of': run.retryOf,
    Retry: run.retriedBy,
    Schedule: run.scheduleId,
    Task: titleOf(run) === oneLine(run.task) ? undefined : run.task,
    Created: new Date(run.createdAt).toISOString(),
    Priority: run.priority ? String(run.priority) : undefined,
    Time: elapsed(run),
    Waiting: waitOf(run),
    Usage: formatUsage(run.usage),
    'Its tree': treeUsage && treeUsage.totalTokens > run.usage.totalTokens ? formatUsage(treeUsage) : undefined,
    Unknown: treeUsage && formatUnknown(treeUsage),
    Delivery: [run.deliveryStatus.replace('_', ' '), run.deliveryError].filter(Boolean).join(': '),
    Attempts: run.deliveryAttempts && String(run.deliveryAttempts.count),
    Worktree: worktree && `${worktree.branch} at ${worktree.path}`,
    Changes: diffstat && `${pluralise(diffstat.files, 'file')}, +${diffstat.insertions} -${diffstat.deletions}`,
    Check: run.check && `${run.check.status}: ${run.check.command}`,
    Error: run.error ?? run.schemaError ?? worktree?.error,
  };
}

async function treeOf(brood: Brood, run: RunView): Promise<RunTree> {
  const tree = new RunTree(run.runId);
  for (const one of await (await brood.attach(run.runId)).tree()) tree.update(one);
  return tree;
}
