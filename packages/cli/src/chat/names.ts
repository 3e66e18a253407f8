import type { RunView } from '@brood/client';
import { titleOf } from '../terminal/format.ts';

const NAME_CHARS = 30;

/** What a child is called in a command: its title as one word, so that the rest of the line can be a message. */
export const nameOf = (run: RunView): string => [...titleOf(run).replaceAll(' ', '-')].slice(0, NAME_CHARS).join('');
