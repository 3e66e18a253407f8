// Makes text inert before it reaches a terminal.
import { stripVTControlCharacters } from 'node:util';

/** Keeps line feeds and tabs. Without its control characters, what is left of any escape sequence is plain text. */
export const printable = (text: string): string => stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t]/gu, '');

/** Also drops the marks that could reorder the rest of a row. */
export const oneLine = (text: string): string =>
  printable(text)
    .replace(/\p{Bidi_Control}/gu, '')
    .replace(/\s+/g, ' ')
    .trim();
