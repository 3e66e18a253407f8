// Text from models, tools and other users is made inert here before it reaches a terminal.
export { oneLine, printable } from '@brood/shared/printable';

/** Exact, but with the control characters that JSON allows bare written as escapes. */
export const jsonText = (value: unknown, indent?: number): string =>
  JSON.stringify(value, null, indent).replace(/[\x7f-\x9f]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`);

export const printJson = (value: unknown): void => console.log(jsonText(value, process.stdout.isTTY ? 2 : undefined));
