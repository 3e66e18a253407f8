// From the children's branches to a merge, and back.
import { paint } from '../terminal/format.ts';
import { printable } from '../terminal/text.ts';
import { type Branch, branchesOf, chooseBranches, describeBranch } from './branches.ts';
import type { ChatContext } from './context.ts';
import { nameOf } from './names.ts';
import { runBrood } from './run-brood.ts';
import { conversationOf, refuseWhileActive, type SlashCommand } from './slash-command.ts';
import { bold, dim } from './theme.ts';

/** A longer diff is better read in a pager. */
const DIFF_LINES = 1000;

const allBranches = (chat: ChatContext) => branchesOf(chat, conversationOf(chat).forest.trees);

const branchNames = ({ conversation }: ChatContext): string[] =>
  conversation?.forest.nodes.flatMap(({ run }) => (run.worktree?.head !== run.worktree?.base ? nameOf(run) : [])) ?? [];

async function chosen(chat: ChatContext, names: string): Promise<Branch[]> {
  const branches = chooseBranches(await allBranches(chat), names);
  if (branches.length === 0) throw new Error('No branch of this conversation is left to merge.');
  return branches;
}

function painted(line: string): string {
  if (line.startsWith('diff --git')) return bold(line);
  if (line.startsWith('@@')) return paint('cyan', line);
  if (line.startsWith('+')) return paint('green', line);
  return line.startsWith('-') ? paint('red', line) : line;
}

async function diff(chat: ChatContext, names: string): Promise<void> {
  let room = DIFF_LINES;
  for (const branch of await chosen(chat, names)) {
    const { lastRunId = '' } = branch;
    const read = room > 0 ? await chat.connection.call((brood) => brood.diff(lastRunId)) : undefined;
    const lines = printable(read?.patch ?? '')
      .trimEnd()
      .split('\n');
    const isCut = !read || read.truncated || lines.length > room;
    const shown = read ? lines.slice(0, room).map(painted) : [];
    const rest = isCut ? [dim(`… For all of it: git diff HEAD...${branch.branch}`)] : [];
    chat.transcript.note([describeBranch(branch), ...shown, ...rest].join('\n'));
    room -= shown.length;
  }
}

async function merge(chat: ChatContext, names: string): Promise<void> {
  const branches = await chosen(chat, names);
  // A branch that is named is merged whatever became of its run.
  const targets = branches.map(({ branch, lastRunId }) => (!names && lastRunId) || branch);
  const { ok, output } = await runBrood(chat, 'worktree', 'merge', ...targets);
  const next = ok ? '/undo takes this back.' : 'You can ask the agent to merge what is left.';
  const named = branches.reduce(
    (text, { branch, name }) => text.replaceAll(`${branch}: `, () => `${bold(name)} ${dim(branch)}: `),
    output,
  );
  chat.transcript.note(`${named}\n${dim(next)}`);
}

async function undo(chat: ChatContext, id: string): Promise<void> {
  if (!/^([0-9a-f]{8})?$/.test(id)) throw new Error('/undo takes the id of a checkpoint, or nothing.');
  refuseWhileActive(chat);
  const { output } = await runBrood(chat, 'undo', id || '--dry-run');
  const found = /^Would restore checkpoint (\w+)/.exec(output)?.[1];
  chat.transcript.note(output.replace('back: brood undo', 'back: /undo'));
  if (!found) return;
  chat.transcript.note(dim(`Nothing has changed yet. /undo ${found} does it.`));
  chat.offerInput(`/undo ${found}`);
}

export const REPOSITORY_COMMANDS: SlashCommand[] = [
  {
    name: 'branches',
    description: "list the children's branches",
    async run(chat) {
      chat.transcript.note((await allBranches(chat)).map(describeBranch).join('\n') || 'No child has made a branch.');
    },
  },
  { name: 'diff', argumentHint: '[child…]', description: 'show their changes', completions: branchNames, run: diff },
  { name: 'merge', argumentHint: '[child…]', description: 'merge them here', completions: branchNames, run: merge },
  { name: 'undo', argumentHint: '[id]', description: 'take back the last change here', run: undo },
];
