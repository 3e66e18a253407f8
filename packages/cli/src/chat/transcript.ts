// What has been said and done. It only grows, so that the terminal's own scrollback can hold it.
import type { EntryView } from '@brood/shared';
import { Container } from '@earendil-works/pi-tui';
import { type CallView, describeCall, textFields } from '../terminal/describe-call.ts';
import { drawTree } from '../terminal/draw-tree.ts';
import { isSilence } from '../terminal/reply-draft.ts';
import type { RunTree } from '../terminal/run-tree.ts';
import { oneLine, printable } from '../terminal/text.ts';
import { block, type Draw, markdown, replyLines, wrapped } from './blocks.ts';
import { accent, bold, danger, dim } from './theme.ts';

/** Every frame goes through them all. Past this, the older half is dropped. */
const MAX_BLOCKS = 2000;
const CALLS_SHOWN = 8;
/** Of a person's message. The rest of a long paste says little, and pushes the answer away. */
const MESSAGE_LINES = 20;
const ERROR_CHARS = 200;
const TREE_ROWS = 20;

export class Transcript extends Container {
  add(draw: Draw): void {
    if (this.children.length >= MAX_BLOCKS) this.children = this.children.slice(MAX_BLOCKS / 2);
    this.addChild(block(draw));
  }

  /** Something that the chat itself says. The text may be styled, so whatever it quotes must be printable already. */
  note(text: string): void {
    this.add((width) => ['', ...wrapped(text, width)]);
  }

  problem(text: string): void {
    this.add((width) => ['', ...wrapped(danger(oneLine(text)), width, danger('! '))]);
  }

  typed(text: string): void {
    const lines = printable(text).split('\n');
    const left = lines.length - MESSAGE_LINES;
    const shown = left > 1 ? [...lines.slice(0, MESSAGE_LINES), `… ${left} more lines`] : lines;
    this.add((width) => ['', ...wrapped(bold(shown.join('\n')), width, accent('> '))]);
  }

  message(message: EntryView): void {
    if (message.role === 'assistant') {
      this.#reply(message.text);
      this.#calls(message.toolCalls);
    } else if (message.role === 'tool') {
      for (const result of message.results.filter(({ isError }) => isError).slice(0, CALLS_SHOWN))
        this.#failure(result);
    } else if (message.kind === 'message' || message.kind === 'task') {
      const files = message.media?.map(({ name }) => `\n[${name}]`).join('') ?? '';
      this.typed(`${message.from ? `${message.from}: ` : ''}${message.text}${files}`);
    } else if (message.kind === 'stop') this.note(dim(oneLine(message.text)));
    else if (message.kind === 'summary') this.note(dim('The earlier conversation was summarised for the model.'));
  }

  /** A tree that has ended. */
  tree(tree: RunTree): void {
    if (tree.nodes.length > 1) this.add((width) => ['', ...drawTree(tree, process.stdout, width, TREE_ROWS)]);
  }

  #reply(text: string): void {
    if (isSilence(text)) return;
    const rendered = markdown(printable(text).trim());
    this.add((width) => replyLines(rendered, width));
  }

  #failure({ name, text }: { name: string; text: string }): void {
    const { code, error = text } = textFields(text);
    // What became of a request for approval has a line of its own.
    if (code?.startsWith('approval_')) return;
    const line = dim(oneLine(`${name}: ${error.slice(0, ERROR_CHARS)}`));
    this.add((width) => wrapped(line, width, `  ${danger('✗')} `));
  }

  #calls(calls: CallView[]): void {
    const lines = calls.filter(({ name }) => name !== 'sessions_yield').map((call) => `→ ${describeCall(call)}`);
    const left = lines.length - CALLS_SHOWN;
    const shown = left > 1 ? [...lines.slice(0, CALLS_SHOWN), `… ${left} more calls`] : lines;
    if (shown.length > 0) this.add(() => ['', ...shown.map((line) => dim(`  ${line}`))]);
    for (const call of calls)
      if (call.name === 'sessions_yield') this.#reply(textFields(call.arguments).acknowledgment ?? '');
  }
}
