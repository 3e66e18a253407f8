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

/** Dropping an escape sequence could hide part of a command, so here all that is invisible is spelt out. */
export const exactly = (text: string): string =>
  text.replace(
    /[^\P{Cc}\n]|[\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu,
    (char) => ({ '\t': '\\t', '\r': '\\r' })[char] ?? `\\u{${char.codePointAt(0)?.toString(16)}}`,
  );

/** Exact, but with the control characters that JSON allows bare written as escapes. */
export const jsonText = (value: unknown, indent?: number): string =>
  JSON.stringify(value, null, indent).replace(/[\x7f-\x9f]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`);

export const printJson = (value: unknown): void => console.log(jsonText(value, process.stdout.isTTY ? 2 : undefined));
