// What a person is asked to allow must not hide or reorder any of itself.

/** Characters that show as nothing, as a plain space, or by moving others. Only the space and the line feed pass. */
export const INVISIBLE = /(?![ \n])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

const SHORT_ESCAPES: Partial<Record<string, string>> = { '\t': '\\t', '\r': '\\r' };

/** The text, with its invisible characters written as escapes. */
export const exactly = (text: string): string =>
  text.replace(INVISIBLE, (char) => SHORT_ESCAPES[char] ?? `\\u{${char.codePointAt(0)?.toString(16)}}`);
