import type { RunView, SendReceipt } from '@brood/client';
import type { SessionView } from '@brood/shared';
import pMap from 'p-map';
import { REQUESTS_AT_ONCE } from '../connect.ts';
import { sessionPath } from '../lookup.ts';
import { drawTree } from '../terminal/draw-tree.ts';
import { formatUsage, shortId, titleOf } from '../terminal/format.ts';
import type { ChatContext } from './context.ts';
import { nameOf } from './names.ts';
import { REPOSITORY_COMMANDS } from './repository-commands.ts';
import { runBrood } from './run-brood.ts';
import { conversationOf, type SlashCommand } from './slash-command.ts';
import { accent, dim } from './theme.ts';

const TREE_ROWS = 200;
const LOG_MESSAGES = 30;
const REQUESTS_LISTED = 10;

const KEYS = `Enter sends, and steers work that is under way.
Ctrl-J, Alt-Enter or \\ and Enter add a line.
↑ recalls a message, and Tab completes a path.
Ctrl-O decides an approval or a question.
Esc stops all work. Ctrl-D leaves it running.`;

/** Newest first. */
const childrenOf = ({ conversation }: ChatContext): RunView[] =>
  conversation?.forest.nodes.flatMap(({ run }) => (run.sessionKey === conversation.key ? [] : run)).reverse() ?? [];

const childNames = (chat: ChatContext): string[] => [...new Set(childrenOf(chat).map(nameOf))];

/** By its name or id, or the start of either. Of several that match, one that has not ended goes first. */
function childNamed(chat: ChatContext, name: string): RunView {
  const [children, wanted] = [childrenOf(chat), name.toLowerCase()];
  if (!wanted) throw new Error('Name a child, as the tree shows it. Tab completes the name.');
  const exact = children.filter((run) => nameOf(run).toLowerCase() === wanted);
  const begun = children.filter((run) => nameOf(run).toLowerCase().startsWith(wanted) || run.runId.startsWith(wanted));
  const matches = exact.length > 0 ? exact : begun;
  const unfinished = matches.filter(({ endedAt }) => endedAt === undefined);
  const candidates = unfinished.length > 0 ? unfinished : matches;
  const [found] = candidates;
  if (!found) throw new Error(`No child is named ${name}.`);
  if (candidates.every(({ sessionKey }) => sessionKey === found.sessionKey)) return found;
  const some = candidates.slice(0, 5).map((run) => `${shortId(run.runId)} (${titleOf(run)})`);
  throw new Error(`Several children match ${name}. Give an id: ${some.join(', ')}`);
}

export async function stopAll({ conversation, connection }: ChatContext): Promise<void> {
  if (!conversation) return;
  await connection.call(async (brood) => {
    // The events of a run that has only now begun may not be here yet.
    const { activeRunIds } = await brood.request<SessionView>('GET', sessionPath(conversation.key));
    const roots = conversation.forest.active.flatMap(({ root }) => root?.run.runId ?? []);
    // The newest go first, so that a queued run does not start in the place of one that has been stopped.
    for (const runId of [...new Set([...roots, ...activeRunIds])].reverse()) await (await brood.attach(runId)).cancel();
  });
}

async function unsend(chat: ChatContext): Promise<void> {
  const { key } = conversationOf(chat);
  const last = (await chat.connection.call((brood) => brood.pending(key))).toSorted((a, b) => a.at - b.at).at(-1);
  if (!last) throw new Error('Every message has been read.');
  await chat.connection.call((brood) => brood.withdraw(key, last.messageId));
  if (!last.truncated) chat.restoreInput(last.text);
}

async function cost(chat: ChatContext): Promise<void> {
  const { forest, key } = conversationOf(chat);
  const ids = forest.trees.flatMap(({ root }) => (root?.run.sessionKey === key ? root.run.runId : []));
  const runs = await pMap(ids, (id) => chat.connection.call((brood) => brood.getRun(id)), {
    concurrency: REQUESTS_AT_ONCE,
  });
  const requests = runs.map((run) => ({ title: titleOf(run), ...(run.treeUsage ?? run.usage) }));
  const sum = (field: 'totalTokens' | 'usd') => requests.reduce((total, request) => total + request[field], 0);
  const total = formatUsage({ totalTokens: sum('totalTokens'), usd: sum('usd') });
  const lines = requests.slice(-REQUESTS_LISTED).map((request) => `${formatUsage(request)}  ${dim(request.title)}`);
  chat.transcript.add(() => ['', ...lines, `${total} in all`]);
}

const RUN_COMMANDS: SlashCommand[] = [
  {
    name: 'tree',
    description: 'print the latest tree in full',
    run(chat) {
      const tree = conversationOf(chat).forest.trees.findLast(({ root }) => root?.children.length);
      if (!tree) throw new Error('No child has been spawned.');
      const lines = drawTree(tree, process.stdout, process.stdout.columns, TREE_ROWS);
      chat.transcript.add(() => ['', ...lines]);
    },
  },
  {
    name: 'logs',
    argumentHint: 'child',
    description: 'show what a child has done',
    completions: childNames,
    async run(chat, name) {
      const { runId } = childNamed(chat, name);
      chat.transcript.note((await runBrood(chat, 'logs', runId, '--limit', String(LOG_MESSAGES))).output);
    },
  },
  {
    name: 'send',
    argumentHint: 'child message',
    description: 'steer or resume a child',
    completions: childNames,
    async run(chat, argument) {
      const [, name = '', message] = /^(\S*)\s*(.*)$/s.exec(argument) ?? [];
      const child = childNamed(chat, name);
      if (!message) throw new Error('/send takes a child, and then the message.');
      await chat.connection.call((brood, idempotencyKey) =>
        brood.request<SendReceipt>('POST', `${sessionPath(child.sessionKey)}/messages`, {
          body: { message },
          idempotencyKey,
        }),
      );
      chat.transcript.note(dim(`Sent to ${titleOf(child)}.`));
    },
  },
  {
    name: 'stop',
    argumentHint: '[child]',
    description: 'stop a child, or all work',
    completions: childNames,
    async run(chat, name) {
      if (!name) return stopAll(chat);
      const { runId } = childNamed(chat, name);
      await chat.connection.call(async (brood) => (await brood.attach(runId)).cancel());
    },
  },
  {
    name: 'retry',
    description: 'go on with the last request',
    async run(chat) {
      const { forest, key } = conversationOf(chat);
      const last = forest.trees.findLast(({ root }) => root?.run.sessionKey === key)?.root?.run.runId ?? '';
      await chat.connection.call((brood) => brood.retry(last));
    },
  },
  { name: 'unsend', description: 'take back an unread message', run: unsend },
  { name: 'cost', description: 'show tokens and cost', run: cost },
];

export const SLASH_COMMANDS: SlashCommand[] = [
  {
    name: 'help',
    description: 'list keys and commands',
    run({ transcript }) {
      const lines = SLASH_COMMANDS.map(
        ({ name, argumentHint = '', description }) => `${accent(`/${name} ${argumentHint}`.padEnd(19))} ${description}`,
      );
      transcript.note(`${KEYS}\n\n${lines.join('\n')}`);
    },
  },
  ...REPOSITORY_COMMANDS,
  ...RUN_COMMANDS,
  { name: 'new', description: 'begin a new conversation', run: (chat) => chat.newConversation() },
  { name: 'quit', description: 'leave; the work goes on', run: (chat) => chat.leave() },
];
