export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Many languages write a field that was not set as `null`. */
export const withoutNulls = (body: unknown): unknown =>
  isRecord(body) ? Object.fromEntries(Object.entries(body).filter(([, value]) => value !== null)) : body;

export function parseJsonOr(text: string, otherwise: unknown): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return otherwise;
  }
}

/** Where the string that opens at `start` in JSON text closes, or the end of the text. Most of a large request is strings. */
export function closingQuoteIn(json: string, start: number): number {
  for (let at = json.indexOf('"', start + 1); at !== -1; at = json.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (json[at - backslashes - 1] === '\\') backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return json.length;
}

/** For reading input that has not been validated. What is not an object has no fields. */
export const fieldsOf = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {});
