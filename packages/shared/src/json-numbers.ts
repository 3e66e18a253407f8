// JSON.parse rounds every number to a double. This finds the numbers in a text that it would change.

const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|\d[\d.eE+-]*/g;

const significantDigits = (number: string) => /^[^eE]*?([1-9](?:\d*[1-9])?)/.exec(number.replace('.', ''))?.[1];

/** Whether a number has the same digits once it has been parsed and written again. */
export const keepsDigits = (number: string): boolean =>
  significantDigits(number) === significantDigits(String(Number(number)));

/** Gives `replace` each number of a JSON text, without its sign, and puts what that returns in its place. */
export function replaceNumbers(json: string, replace: (number: string) => string): string {
  let inString = false;
  return json.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' ? token : replace(token);
  });
}

/** The first integer that parsing would round, if any. A fraction is expected to be approximate. */
export function roundedIntegerIn(json: string): string | undefined {
  let rounded: string | undefined;
  replaceNumbers(json, (number) => {
    if (/^\d{16,}$/.test(number) && !keepsDigits(number)) rounded ??= number;
    return number;
  });
  return rounded;
}
