// Marks the places in a prompt up to which the provider is to cache it. Anthropic takes four.
import type { LanguageModelV4Message, LanguageModelV4Prompt, SharedV4ProviderOptions } from '@ai-sdk/provider';

export interface CacheMarks {
  short: SharedV4ProviderOptions;
  /** For an hour, where the provider has that. */
  long?: SharedV4ProviderOptions;
}

function mark(message: LanguageModelV4Message | undefined, options: SharedV4ProviderOptions): void {
  const marked = message?.role === 'user' || message?.role === 'tool' ? message.content.at(-1) : message;
  if (marked) marked.providerOptions = options;
}

/**
 * Marks the system prompt (which covers the tools), the last message, and the end of the previous request: Anthropic
 * looks back only 20 blocks from a mark, and one reply with its results can hold more. A fork's first request has no
 * previous one, and marks the end of what it shares with its siblings, which is at `ownFrom`.
 *
 * With `keepsLong`, the prompt is cached for an hour as far as its last reply. Only what follows a hit is charged at
 * the higher rate, and that is the reply alone. Otherwise the place where the previous request may have done so is marked.
 */
export function markCache(prompt: LanguageModelV4Prompt, marks: CacheMarks, ownFrom: number, keepsLong: boolean): void {
  const lastBefore = (end: number, isReply: boolean) =>
    prompt.findLastIndex(({ role }, place) => place < end && (role === 'assistant') === isReply);
  const lastReply = lastBefore(prompt.length, true);
  const earlier = (keepsLong && lastReply > ownFrom && marks.long) || marks.short;
  if (prompt[0]?.role === 'system') mark(prompt[0], earlier);
  mark(prompt[lastBefore(Math.max(lastReply, ownFrom), false)], earlier);
  const reply = earlier === marks.long ? lastReply : lastBefore(lastReply, true);
  if (marks.long && reply > ownFrom) mark(prompt[reply], earlier);
  mark(prompt.at(-1), marks.short);
}
