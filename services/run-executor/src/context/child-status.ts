// Tells the model the status of its session's children.
import { isStatusText, mayRead, runtimeEntries, statusUpdate } from '@brood/shared';
import type { Turn } from '../turn/turn.ts';

export const statusTexts = (turn: Turn): string[] =>
  runtimeEntries(turn.context)
    .map(({ text }) => text)
    .filter(isStatusText);

/** Adds the blocks that have changed to the transcript. */
export async function updateStatus(turn: Turn): Promise<void> {
  const { principal } = turn.run.spec.authority;
  const { delivering, store } = turn;
  const childIds = turn.childIds ?? (await store.indexes.childIds(turn.session.key, store.now(), delivering.size));
  const children = await store.indexes.children(childIds, {
    known: turn.subjects,
    delivering,
    shows: (run) => mayRead(principal, run),
    // Not even in a private turn, since the block would still be there in the next public one.
    showsResult: (run) => !run.spec.private,
  });
  const text = statusUpdate(children, statusTexts(turn));
  if (text) turn.append({ role: 'user', kind: 'runtime', text });
}
