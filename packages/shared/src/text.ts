/** Cuts to `maxUnits` UTF-16 units, never inside a surrogate pair. */
export function cut(text: string, maxUnits: number): string {
  if (text.length <= maxUnits) return text;
  const splitsPair = (text.codePointAt(maxUnits - 1) ?? 0) > 0xffff;
  return text.slice(0, splitsPair ? maxUnits - 1 : maxUnits);
}

export const abridge = (text: string, maxUnits: number): string =>
  text.length <= maxUnits ? text : `${cut(text, maxUnits - 1)}…`;

export const BYTES_PER_TOKEN = 4;

export const estimateTokens = (text: string): number => Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);

/** Matches without case; `*` stands for any text. No backtracking, since patterns can come from a model. */
export function matchesPattern(pattern: string, name: string): boolean {
  const text = name.toLowerCase();
  if (!pattern.includes('*')) return text === pattern.toLowerCase();
  const [head = '', ...parts] = pattern.toLowerCase().split('*');
  const tail = parts.pop() ?? '';
  if (!text.startsWith(head)) return false;
  let at = head.length;
  for (const part of parts) {
    const found = text.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return text.length - at >= tail.length && text.endsWith(tail);
}

export const matchesAny = (patterns: readonly string[], name: string): boolean =>
  patterns.some((pattern) => matchesPattern(pattern, name));

/** Looks up a key that came from outside, for which `constructor` must not be a hit. */
export const own = <T>(record: Record<string, T> | undefined, key: string): T | undefined =>
  record && Object.hasOwn(record, key) ? record[key] : undefined;

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** As one word of a shell command. */
export const shellQuoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;
