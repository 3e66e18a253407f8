import { expect, test } from 'vitest';
import { isDiscarded } from './session.ts';

test.each([
  ['was never restored', undefined, true],
  ['was restored before its last run ended', 5, true],
  ['was restored after that, but before it was archived', 15, false],
  ['was restored after it was archived', 25, false],
])('with cleanup "delete", a worktree that %s', (_, restoredAt, discarded) => {
  const session = { archiveAfterMs: 0, updatedAt: 10, archivedAt: 20, worktree: { status: 'ready', restoredAt } };
  expect(isDiscarded(session)).toBe(discarded);
});
