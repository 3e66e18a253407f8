/** A failure whose message names the cause, and can be shown to whoever asked. */
export class WorktreeError extends Error {
  override name = 'WorktreeError';
}

/** Enough names to identify the problem. */
const MAX_NAMES_IN_MESSAGE = 5;

export const listSome = (names: string[]): string =>
  names.slice(0, MAX_NAMES_IN_MESSAGE).join(', ') + (names.length > MAX_NAMES_IN_MESSAGE ? ' and more' : '');
