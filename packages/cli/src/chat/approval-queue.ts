// Puts a conversation's pending requests to the person, one at a time.
import { type ApprovalView, type Decision, RefusedError } from '@brood/client';
import { matchesKey } from '@earendil-works/pi-tui';
import { outcomeOf, writtenDecision } from '../terminal/approval-text.ts';
import { ApprovalPrompt, isMenuKey } from './approval-prompt.ts';
import type { ChatContext } from './context.ts';
import { dim } from './theme.ts';

/** When the request on the screen is settled elsewhere, keys that are already on their way were meant for it. */
const SWAP_GUARD_MS = 1000;

export class ApprovalQueue {
  readonly #chat: ChatContext;
  /** Oldest first. */
  readonly #waiting = new Map<string, ApprovalView>();
  readonly #decidedHere = new Set<string>();
  #prompt: ApprovalPrompt | undefined;
  #guard = { until: 0, wasOpen: false };

  constructor(chat: ChatContext) {
    this.#chat = chat;
  }

  get isOpen(): boolean {
    return this.#prompt?.isOpen ?? false;
  }

  add(approval: ApprovalView): void {
    this.#waiting.set(approval.id, approval);
    this.#showNext();
  }

  settle(approval: ApprovalView): void {
    const elsewhere = !this.#decidedHere.delete(approval.id);
    // A stop withdraws them all, and says so itself.
    if (approval.status !== 'withdrawn') this.#chat.transcript.note(dim(outcomeOf(approval, { elsewhere })));
    if (this.#prompt?.approval.id === approval.id) {
      this.#guard = { until: Date.now() + SWAP_GUARD_MS, wasOpen: this.isOpen };
      this.#chat.restoreInput(this.#prompt.unsent);
    }
    this.#remove(approval);
  }

  clear(): void {
    this.#waiting.clear();
    this.#prompt = undefined;
  }

  /** Returns whether it took the key. */
  handleInput(data: string): boolean {
    const isGuarded = Date.now() < this.#guard.until;
    // In the editor they would send an earlier message again, or stop all work.
    if (isGuarded && this.#guard.wasOpen && isMenuKey(data)) return true;
    if (!matchesKey(data, 'ctrl+o')) return this.#prompt?.handleInput(data) ?? false;
    if (!this.isOpen && !isGuarded) this.#prompt?.open();
    return true;
  }

  /** Takes a message as the answer, if it was begun after the agent itself had asked a question. */
  answerWith(text: string, begunAt: number | undefined): boolean {
    const approval = this.#takesMessage(begunAt) && this.#prompt?.approval;
    if (approval) this.#decide(approval, writtenDecision(approval, text));
    return Boolean(approval);
  }

  render(width: number, begunAt: number | undefined): string[] {
    return this.#prompt?.render(width, this.#waiting.size - 1, this.#takesMessage(begunAt)) ?? [];
  }

  #takesMessage(begunAt = Date.now()): boolean {
    if (!this.#prompt) return false;
    const { approval, shownAt } = this.#prompt;
    return approval.kind === 'question' && approval.sessionKey === this.#chat.conversation?.key && begunAt >= shownAt;
  }

  #showNext(): void {
    const [next] = this.#waiting.values();
    this.#prompt ??= next && new ApprovalPrompt(next, (decision) => this.#decide(next, decision));
  }

  #remove({ id }: ApprovalView): void {
    this.#waiting.delete(id);
    if (this.#prompt?.approval.id === id) this.#prompt = undefined;
    this.#showNext();
  }

  #decide(approval: ApprovalView, decision: Decision): void {
    const { id } = approval;
    this.#decidedHere.add(id);
    this.#remove(approval);
    this.#chat.attempt(async () => {
      try {
        await this.#chat.connection.call((brood, idempotencyKey) =>
          brood.approvals.decide(id, decision, { idempotencyKey }),
        );
      } catch (error) {
        this.#decidedHere.delete(id);
        const isSettled = error instanceof RefusedError && error.code === 'already_decided';
        if (!isSettled && this.#chat.conversation?.approvals.has(id)) this.add(approval);
        throw error;
      }
    });
  }
}
