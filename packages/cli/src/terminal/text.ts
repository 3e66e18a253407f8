// Text from models, tools and other users is made inert here before it reaches a terminal.
import { stripVTControlCharacters } from 'node:util';

/** Keeps line feeds and tabs. Without its control characters, what is left of any escape sequence is plain text. */
export const printable = (text: string): string => stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t]/gu, '');

/** Also drops the marks that could reorder the rest of a row. */
export const oneLine = (text: string): string =>
  printable(text)
    .replace(/\p{Bidi_Control}/gu, '')
    .replace(/\s+/g, ' ')
    .trim();

/** Exact, but with the control characters that JSON allows bare written as escapes. */
export const jsonText = (value: unknown, indent?: number): string =>
  JSON.stringify(value, null, indent).replace(/[\x7f-\x9f]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`);

export const printJson = (value: unknown): void => console.log(jsonText(value, process.stdout.isTTY ? 2 : undefined));
