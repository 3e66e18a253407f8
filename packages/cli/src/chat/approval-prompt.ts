// The oldest pending request, above the editor. It takes keys only after Ctrl-O, and only until that request is
// settled, so nothing typed for a message can approve a call.
import type { ApprovalView, Decision } from '@brood/client';
import { bodyOf, choicesOf, headingOf, termsOf } from '@brood/shared/approval-wording';
import { Input, matchesKey, SelectList } from '@earendil-works/pi-tui';
import { writtenDecision } from '../terminal/approval-text.ts';
import { oneLine } from '../terminal/text.ts';
import { block, wrapped } from './blocks.ts';
import { attention, bold, dim, listTheme } from './theme.ts';

const PREVIEW_ROWS = 6;
const LIST_ROWS = 8;
const MENU_KEYS = ['up', 'down', 'enter', 'pageUp', 'pageDown', 'escape'] as const;

export const isMenuKey = (data: string): boolean => MENU_KEYS.some((key) => matchesKey(data, key));

export class ApprovalPrompt {
  readonly approval: ApprovalView;
  readonly shownAt = Date.now();
  readonly #decide: (decision: Decision) => void;
  readonly #body = block((width) => wrapped(bodyOf(this.approval), width));
  #control: SelectList | Input | undefined;

  constructor(approval: ApprovalView, decide: (decision: Decision) => void) {
    this.approval = approval;
    this.#decide = decide;
  }

  get isOpen(): boolean {
    return this.#control !== undefined;
  }

  /** What has been written in it, and not sent. */
  get unsent(): string {
    return this.#control instanceof Input ? this.#control.getValue() : '';
  }

  open(): void {
    const choices = choicesOf(this.approval);
    if (!choices[0]?.decision) {
      this.#write();
      return;
    }
    const items = choices.map(({ label }, index) => ({ value: String(index), label }));
    const list = new SelectList(items, LIST_ROWS, listTheme);
    list.onSelect = ({ value }) => {
      const decision = choices[Number(value)]?.decision;
      if (decision) this.#decide(decision);
      else this.#write();
    };
    this.#control = list;
  }

  close(): void {
    this.#control = undefined;
  }

  /** Returns whether it took the key. Text typed at a list of decisions closes that, and goes on to the editor. */
  handleInput(data: string): boolean {
    if (!this.#control) return false;
    if (matchesKey(data, 'escape') || matchesKey(data, 'ctrl+c')) this.close();
    else if (this.#control instanceof Input || isMenuKey(data)) this.#control.handleInput(data);
    else if (this.approval.kind === 'question') this.#write().handleInput(data);
    else {
      this.close();
      return false;
    }
    return true;
  }

  /** `others` more are pending. `takesMessage`: what is sent from the editor answers it. */
  render(width: number, others: number, takesMessage: boolean): string[] {
    const { approval } = this;
    const inner = Math.max(1, width - 2);
    const body = this.#body.render(inner);
    const hidden = this.isOpen || body.length <= PREVIEW_ROWS + 1 ? 0 : body.length - PREVIEW_ROWS;
    const choices = (approval.kind === 'question' ? (approval.choices ?? []) : []).map((choice, index) =>
      wrapped(oneLine(choice), inner, `${index + 1}. `),
    );
    // The list has them too, unless it must cut one short.
    const areListed = this.#control instanceof SelectList && choices.every(({ length }) => length === 1);
    const terms = this.#control instanceof SelectList ? termsOf(approval) : undefined;
    const lines = [
      ...wrapped(bold(headingOf(approval)) + (others > 0 ? dim(` (1 of ${others + 1})`) : ''), inner),
      ...body.slice(0, body.length - hidden),
      ...(hidden > 0 ? [dim(`… ${hidden} more lines`)] : []),
      ...(areListed ? [] : choices.flat()),
      ...(terms ? wrapped(dim(terms), inner) : []),
      ...(this.#control?.render(inner) ?? []),
      ...wrapped(attention(this.#hint(takesMessage)), inner),
    ];
    return ['', ...lines.map((line) => `${attention('┃')} ${line}`)];
  }

  #hint(takesMessage: boolean): string {
    const isQuestion = this.approval.kind === 'question';
    if (this.#control instanceof Input) return `Enter ${isQuestion ? 'answers' : 'denies'} · Esc goes back`;
    if (this.#control) return '↑↓ and Enter choose · Esc goes back';
    if (takesMessage) return 'Type your answer, or Ctrl-O to choose';
    return `Ctrl-O to ${isQuestion ? 'answer' : 'decide'}`;
  }

  #write(): Input {
    const isQuestion = this.approval.kind === 'question';
    const placeholder = isQuestion ? 'Your answer' : 'Why, or what to do instead (optional)';
    const input = new Input({ placeholder, placeholderStyle: dim });
    input.focused = true;
    input.onSubmit = (text) => {
      if (text.trim() || !isQuestion) this.#decide(writtenDecision(this.approval, text.trim()));
    };
    this.#control = input;
    return input;
  }
}
