// What changes while work is under way: the reply being written, the trees, and the line of status.
import { drawTree, FRAME_MS } from '../terminal/draw-tree.ts';
import { formatUsage, titleOf } from '../terminal/format.ts';
import { oneLine, printable } from '../terminal/text.ts';
import { markdown, replyLines, wrapped } from './blocks.ts';
import type { ChatContext } from './context.ts';
import type { Conversation } from './conversation.ts';
import { attention, dim } from './theme.ts';

const UNREAD_SHOWN = 3;
const NOTICES_SHOWN = 3;
/** A run and its summary. */
const MIN_TREE_ROWS = 2;
const MAX_TREE_ROWS = 20;

export class LiveArea {
  readonly #chat: ChatContext;
  readonly #draft = markdown('');
  #draftText = '';
  /** A large tree takes too long to draw for every key and every piece of text. */
  #trees: { key: string; lines: string[] } | undefined;

  constructor(chat: ChatContext) {
    this.#chat = chat;
  }

  draft(width: number): string[] {
    const text = this.#chat.conversation?.draft.text ?? '';
    if (text !== this.#draftText) this.#draft.setText(printable(text).trim());
    this.#draftText = text;
    return text ? replyLines(this.#draft, width) : [];
  }

  /** In `rows` at most, if it can. Lines that scroll off the screen could be changed only by drawing everything again. */
  trees(width: number, rows: number): string[] {
    const { conversation } = this.#chat;
    const active = conversation?.forest.active ?? [];
    if (!conversation || active.length === 0) return [];
    const key = `${width} ${rows} ${active.length} ${Math.floor(Date.now() / FRAME_MS)}`;
    if (this.#trees?.key === key) return this.#trees.lines;

    const notices = noticesOf(conversation, width);
    let room = Math.max(MIN_TREE_ROWS, Math.min(MAX_TREE_ROWS, rows - notices.length - 1));
    // The smallest go first, and leave what they do not need to the others.
    const shown = active.slice(0, Math.floor(room / MIN_TREE_ROWS));
    const drawn = new Map(
      shown
        .toSorted((a, b) => a.size - b.size)
        .map((tree, index) => {
          const lines = drawTree(tree, process.stdout, width, Math.floor(room / (shown.length - index)));
          if (tree.size === 1) lines.pop();
          room -= lines.length;
          return [tree, lines];
        }),
    );
    this.#trees = { key, lines: ['', ...shown.flatMap((tree) => drawn.get(tree) ?? []), ...notices] };
    return this.#trees.lines;
  }

  /** `sending`: those that Brood has not accepted yet. */
  unread(sending: string[]): string[] {
    const accepted = this.#chat.conversation?.unread ?? [];
    const lines = [
      ...accepted.map(({ text }) => `Not read yet: ${oneLine(text)}`),
      ...sending.map((text) => `Sending: ${oneLine(text.slice(0, 500))}`),
    ];
    return lines.slice(-UNREAD_SHOWN).map(dim);
  }

  status(width: number): string[] {
    const { conversation, connection } = this.#chat;
    if (connection.isDown) return wrapped(attention('Brood does not answer. Trying again; Ctrl-D leaves.'), width);
    const usage = conversation?.forest.usage;
    const keys = conversation?.forest.active.length ? 'Typing steers · Esc stops' : '/help · Ctrl-D leaves';
    return [dim(usage?.totalTokens ? `${keys} · ${formatUsage(usage)}` : keys)];
  }
}

/** What a row is too short for, and only a person can settle. */
function noticesOf({ forest }: Conversation, width: number): string[] {
  const notices = new Set<string>();
  for (const { run } of forest.active.flatMap((tree) => tree.nodes)) {
    if (run.question) notices.add(`${titleOf(run)} has paused: ${oneLine(run.question)}`);
    else if (run.wait?.cause && run.wait.reason) notices.add(`Waiting for ${oneLine(run.wait.reason)}`);
  }
  return [...notices].slice(0, NOTICES_SHOWN).flatMap((text) => wrapped(attention(text), width).slice(0, 3));
}
