import { closingQuoteIn } from './json.ts';
import { invalid, refuse } from './refusal.ts';

/** Bounds on what comes in. Each is set well above what real use brings. */
export const LIMITS = {
  /** An HTTP body or a queue job: room for the largest attachments in base64 beside the largest task. */
  requestBytes: 12 * 1024 * 1024,
  /** Levels of JSON nesting in a request or a tool call. */
  nestingDepth: 64,
  /** Values in a request or a tool call. Parsed, each takes many times the bytes that it took to write. */
  jsonValues: 100_000,
  /** A task or a message: about a million tokens, the largest context window there is. */
  messageChars: 4_000_000,
  labelChars: 200,
  metadataBytes: 64 * 1024,
  outputSchemaBytes: 64 * 1024,
  /** How far ahead `startAt` may be. Further is more likely a slip than a plan. */
  startAheadDays: 366,
  /** A schedule's spawn as JSON. It stays in Redis, and is rewritten at each tick. */
  scheduledSpawnBytes: 128 * 1024,
  attachments: 50,
  attachmentBytes: 1024 * 1024,
  attachmentsTotalBytes: 5 * 1024 * 1024,
  /** A message's images and PDFs: as many as one model request holds, and as much as fits in one of ours. */
  messageAttachments: 20,
  messageAttachmentsBytes: 8 * 1024 * 1024,
  /** One result, acknowledgment or note, as its reader gets it. */
  announcedChars: 12_000,
  notesPerSession: 20,
  /** Requests to a person. A run's record lists them, and is rewritten at every step. */
  approvalsPerRun: 1000,
  /** Unfinished runs of one session. Its record lists them, and is rewritten at every turn. */
  openRunsPerSession: 256,
  /** Messages that a run has not read yet. */
  unreadMessages: 256,
  /** A message counts as its length divided by this, rounded up, since a turn reads its whole inbox. */
  unreadMessageChars: 32_000,
} as const;

export function nestsTooDeep(value: unknown, levelsLeft: number = LIMITS.nestingDepth): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levelsLeft === 0 || Object.values(value).some((inner) => nestsTooDeep(inner, levelsLeft - 1));
}

/** About how many bytes a parsed JSON value takes, however deep it is. */
export function sizeOf(value: unknown): number {
  let bytes = 0;
  for (const unseen = [value]; unseen.length > 0; ) {
    const next = unseen.pop();
    bytes += 16 + (typeof next === 'string' ? next.length : 0);
    if (typeof next !== 'object' || next === null) continue;
    for (const [key, inner] of Object.entries(next)) {
      bytes += key.length;
      unseen.push(inner);
    }
  }
  return bytes;
}

/** How JSON text is too deep or has too many values, if it is. This costs no memory, as parsing it would. */
export function exceededJsonLimit(text: string): string | undefined {
  let [depth, values] = [0, 0];
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (char === '"') at = closingQuoteIn(text, at);
    else if (char === ']' || char === '}') depth--;
    else if (char === '[' || char === '{' || char === ',') {
      // Each of these can bring a value.
      if (++values > LIMITS.jsonValues) return `has more than ${LIMITS.jsonValues} values`;
      if (char !== ',' && ++depth > LIMITS.nestingDepth)
        return `is nested more than ${LIMITS.nestingDepth} levels deep`;
    }
  }
  return undefined;
}

export function refuseOversizedJson(text: string, what: string): void {
  const problem = exceededJsonLimit(text);
  if (problem) refuse(invalid('too_large', `${what} ${problem}.`));
}
