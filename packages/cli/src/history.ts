import type { Brood } from '@brood/client';
import type { EntryView } from '@brood/shared';
import { MAX_PAGE, sessionPath } from './lookup.ts';

export type Message = EntryView & { position: number };

/** The last `maxCount` messages, or as many of them as come after a position. Pages start small, since most reads are. */
export async function history(brood: Brood, key: string, maxCount: number, after = -1): Promise<Message[]> {
  let messages: Message[] = [];
  let before: number | undefined;
  let size = after < 0 ? MAX_PAGE : 4;
  do {
    const query = { before, limit: Math.min(size, maxCount - messages.length, MAX_PAGE) };
    const page = await brood.request<{ messages: Message[]; nextBefore?: number }>(
      'GET',
      `${sessionPath(key)}/history`,
      { query },
    );
    messages = [...page.messages.filter(({ position }) => position > after), ...messages];
    before = page.nextBefore;
    size *= 4;
  } while (before !== undefined && before > after + 1 && messages.length < maxCount);
  return messages;
}
