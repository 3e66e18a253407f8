import type { Brood, WorktreeDiff, WorktreeView } from '@brood/client';
import { type ClientFlags, connect } from '../connect.ts';
import { listWorktrees, runIdOf, sessionKeyOf, sessionPath } from '../lookup.ts';
import { duration, shortId } from '../terminal/format.ts';
import { printTable } from '../terminal/table.ts';
import { oneLine, printable, printJson } from '../terminal/text.ts';

/** How far back a branch is looked for. There is no index by branch, so this bounds the reading. */
const SEARCHED_WORKTREES = 3000;

/** A worktree is named by its branch, or as its run is. */
async function ownerOf(brood: Brood, target: string): Promise<string> {
  if (!target.startsWith('brood/')) return sessionKeyOf(brood, target);
  const recent = await listWorktrees(brood, SEARCHED_WORKTREES);
  const [found, ...duplicates] = recent.filter(({ branch }) => branch === target);
  if (!found) throw new Error(`no recent worktree has the branch ${target}: see \`brood worktree ls\``);
  if (duplicates.length > 0)
    throw new Error(`several worktrees have the branch ${target}: give a run from \`brood worktree ls\``);
  return found.sessionKey;
}

async function ask<Answer>(
  target: string,
  flags: ClientFlags,
  method: 'GET' | 'POST' | 'DELETE',
  action = '',
): Promise<Answer> {
  const brood = await connect(flags);
  return brood.request(method, `${sessionPath(await ownerOf(brood, target))}/worktree${action}`);
}

export async function list(flags: ClientFlags & { limit: number }): Promise<void> {
  const worktrees = await listWorktrees(await connect(flags), flags.limit);
  if (flags.json) return printJson(worktrees);
  if (worktrees.length === 0) return console.error('No worktrees yet. `brood spawn --worktree TASK` makes one.');

  const isTerminal = process.stdout.isTTY;
  const rows = worktrees.map(({ sessionKey, lastRunId, status, branch, updatedAt, path, snapshot }) => [
    isTerminal && lastRunId ? shortId(lastRunId) : (lastRunId ?? sessionKey),
    status,
    branch ?? '-',
    isTerminal ? `${duration(Date.now() - updatedAt)} ago` : new Date(updatedAt).toISOString(),
    oneLine((status === 'removed' ? snapshot : path) ?? '-'),
  ]);
  printTable(['RUN', 'STATUS', 'BRANCH', 'USED', 'WHERE'], rows);
}

async function diffOf(target: string, flags: ClientFlags): Promise<WorktreeDiff> {
  if (target.startsWith('brood/')) return ask(target, flags, 'GET', '/diff');
  const brood = await connect(flags);
  return brood.diff(await runIdOf(brood, target));
}

export async function diff(target: string, flags: ClientFlags): Promise<void> {
  const changes = await diffOf(target, flags);
  if (flags.json) return printJson(changes);
  // In a pipe it stays exact, for `git apply`.
  process.stdout.write(process.stdout.isTTY ? printable(changes.patch) : changes.patch);
  if (changes.outdated) console.error(`This is as of its last turn. ${printable(changes.outdated)}`);
  if (changes.truncated) throw new Error('the diff was cut short: git has the rest, on the branch');
  if (!changes.patch) console.error('No changes.');
}

export async function restore(target: string, flags: ClientFlags): Promise<void> {
  const worktree = await ask<WorktreeView>(target, flags, 'POST', '/restore');
  if (flags.json) return printJson(worktree);
  console.error(`Restored ${worktree.branch}.`);
  console.log(worktree.path);
}

export async function remove(target: string, flags: ClientFlags): Promise<void> {
  const worktree = await ask<WorktreeView>(target, flags, 'DELETE');
  if (flags.json) return printJson(worktree);
  console.log(`Removed the checkout of ${worktree.branch}. Its work is saved at ${worktree.snapshot}.`);
}

export async function push(target: string, flags: ClientFlags): Promise<void> {
  const brood = await connect(flags);
  const pushed = await brood.push(await ownerOf(brood, target));
  if (flags.json) return printJson(pushed);
  console.log(`Pushed ${pushed.branch} to ${pushed.url}.`);
}
