// The terminal: the transcript, then what is live, the prompt, the editor and the status.
import {
  CombinedAutocompleteProvider,
  Editor,
  isKeyRelease,
  matchesKey,
  ProcessTerminal,
  TuiMainScreen,
} from '@earendil-works/pi-tui';
import { FRAME_MS } from '../terminal/draw-tree.ts';
import { printable } from '../terminal/text.ts';
import type { ApprovalQueue } from './approval-queue.ts';
import { fitted } from './blocks.ts';
import type { ChatContext } from './context.ts';
import { LiveArea } from './live-area.ts';
import { SLASH_COMMANDS } from './slash-commands.ts';
import { editorTheme } from './theme.ts';

const COMPLETIONS_SHOWN = 50;
/** Stands for a tab in the editor, which would make spaces of it and so spoil a pasted Makefile. */
const TAB_MARK = '␉';
const PASTE_START = '\x1b[200~';

const editable = (text: string): string => printable(text).replaceAll('\t', TAB_MARK);

export class Screen {
  /** Messages that Brood has not accepted yet. */
  readonly sending: string[] = [];
  readonly #chat: ChatContext;
  readonly #approvals: ApprovalQueue;
  readonly #live: LiveArea;
  readonly #terminal = new ProcessTerminal();
  readonly #tui = new TuiMainScreen(this.#terminal);
  readonly #editor = new Editor(this.#tui, editorTheme);
  /** When the text in the editor was begun. */
  #begunAt: number | undefined;
  #frames: NodeJS.Timeout | undefined;
  #isClosing = false;

  constructor(chat: ChatContext, approvals: ApprovalQueue, submit: (text: string, begunAt?: number) => void) {
    this.#chat = chat;
    this.#approvals = approvals;
    this.#live = new LiveArea(chat);
    const commands = SLASH_COMMANDS.map(({ completions, ...command }) => ({
      ...command,
      getArgumentCompletions(prefix: string) {
        const values = completions?.(chat).filter((value) => value.startsWith(prefix)) ?? [];
        // Enter would otherwise turn a whole name into a longer one that begins with it.
        if (values.includes(prefix)) return [];
        return values.slice(0, COMPLETIONS_SHOWN).map((value) => ({ value, label: value }));
      },
    }));
    this.#editor.setAutocompleteProvider(new CombinedAutocompleteProvider(commands, process.cwd()));
    this.#editor.onSubmit = (text) => text && submit(text.replaceAll(TAB_MARK, '\t'), this.#begunAt);
    this.#tui.addChild(chat.transcript);
    this.#tui.addChild({ render: (width) => this.#render(width), invalidate() {} });
    this.#tui.setFocus({ render: () => [], invalidate() {}, handleInput: (data) => this.#onKey(data) });
  }

  open(): void {
    this.#tui.start();
    this.#frames = setInterval(() => this.#chat.conversation?.forest.active.length && this.draw(), FRAME_MS);
  }

  /** Leaves the transcript on the terminal. */
  async close(): Promise<void> {
    clearInterval(this.#frames);
    this.#isClosing = true;
    this.#tui.renderNow();
    // The release of the key that closed it must not reach the shell.
    await this.#terminal.drainInput();
    this.#tui.stop();
  }

  draw(): void {
    this.#tui.requestRender();
  }

  ring(): void {
    this.#terminal.write('\x07');
  }

  remember(text: string): void {
    this.#editor.addToHistory(editable(text));
  }

  get input(): string {
    return this.#editor.getExpandedText();
  }

  set input(text: string) {
    this.#editor.setText(editable(text));
    // Text that is put back was not written for a question that is shown now.
    this.#begunAt = text ? 0 : undefined;
  }

  #render(width: number): string[] {
    const draft = this.#live.draft(width);
    if (this.#isClosing) return [...fitted(draft, width), ''];
    this.#editor.focused = !this.#approvals.isOpen;
    const prompt = [...this.#live.unread(this.sending), ...this.#approvals.render(width, this.#begunAt)];
    // Keys go to an open prompt, so no editor suggests otherwise.
    const editor = this.#approvals.isOpen ? [] : this.#editor.render(width);
    const status = this.#approvals.isOpen && !this.#chat.connection.isDown ? [] : this.#live.status(width);
    const below = [...prompt, ...editor, ...status];
    // The end of a reply stays in sight, and a prompt that fills the screen has it alone.
    const rows = this.#terminal.rows - below.length - Math.min(draft.length, Math.floor(this.#terminal.rows / 3));
    const trees = rows > 2 ? this.#live.trees(width, rows) : [];
    return fitted([...draft, ...trees, ...below], width);
  }

  #onKey(data: string): void {
    if (isKeyRelease(data) || this.#approvals.handleInput(data)) return;
    const isEmpty = this.#editor.getText() === '';
    if (matchesKey(data, 'ctrl+c') && !isEmpty) this.#editor.setText('');
    else if (isEmpty && (matchesKey(data, 'ctrl+c') || matchesKey(data, 'ctrl+d'))) this.#chat.leave();
    else if (matchesKey(data, 'ctrl+z')) this.#suspend();
    else if (matchesKey(data, 'escape') && !this.#editor.isShowingAutocomplete()) this.#chat.stop();
    else this.#editor.handleInput(data.startsWith(PASTE_START) ? data.replaceAll('\t', TAB_MARK) : data);
    this.#begunAt = this.#editor.getText() === '' ? undefined : (this.#begunAt ?? Date.now());
  }

  /** In raw mode the terminal leaves Ctrl-Z to the program. The signal returns once the shell has resumed it. */
  #suspend(): void {
    this.#tui.stop();
    process.kill(0, 'SIGTSTP');
    this.#tui.start();
    this.#tui.requestRender(true);
  }
}
