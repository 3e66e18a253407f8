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

/** For reading input that has not been validated. What is not an object has no fields. */
export const fieldsOf = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {});
