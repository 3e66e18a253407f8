import type { ChatContext } from './context.ts';
import type { Conversation } from './conversation.ts';

export interface SlashCommand {
  name: string;
  argumentHint?: string;
  description: string;
  /** What its first argument may be. */
  completions?(chat: ChatContext): string[];
  run(chat: ChatContext, argument: string): Promise<void> | void;
}

export function refuseWhileActive({ conversation }: ChatContext): void {
  if (conversation?.forest.active.length) throw new Error('Runs are still at work. Esc stops them.');
}

export function conversationOf({ conversation }: ChatContext): Conversation {
  if (!conversation) throw new Error('Nothing has been asked yet.');
  return conversation;
}
