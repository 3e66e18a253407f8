// What a provider says about when to call it again, in headers and in the text of its errors.

export type ResponseHeaders = Record<string, string | string[] | undefined>;

/** A stated limit that is used up. */
export interface SpentLimit {
  resetMs: number;
  /** The calls a second that it allows, if it counts calls. */
  perSecond?: number;
}

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const DURATION_PART = /(\d+(?:\.\d+)?) ?(ms|s|m|h)/gi;
/** "try again in 24.5s" (OpenAI), "in 2m59.56s" (Groq), "retry after 6 seconds" (Azure), or Google's RetryInfo. */
const STATED_DELAY =
  /(?:(?:try again|retry) (?:in|after) |"retryDelay\\?":\s*\\?")((?:[\d.]{1,20} ?(?:ms|s|m|h)){1,3})/i;
/** `x-ratelimit-remaining-tokens` (OpenAI and its imitators), or `anthropic-ratelimit-input-tokens-remaining`. */
const REMAINING = /^(x|anthropic)-ratelimit-.*remaining/;
/** Tokens seldom come to exactly nothing. */
const SPENT_SHARE = 0.01;
/** A reset is when the whole limit is back. Some of it is back sooner, so a day's limit is not waited out. */
const MAX_RESET_MS = 60_000;
/** A number of seconds above this is a time since the epoch, and above a thousand times this, one in milliseconds. */
const MIN_EPOCH_SECONDS = 1e9;

function durationMs(text: string): number {
  const parts = [...text.matchAll(DURATION_PART)];
  if (parts.length === 0) return Number.NaN;
  return parts.reduce((ms, [, count, unit = '']) => ms + Number(count) * (UNIT_MS[unit.toLowerCase()] ?? 0), 0);
}

/** Seconds, a duration such as "6m0s", or a time. */
function delayMs(header: ResponseHeaders[string]): number {
  const text = String(header || undefined);
  const number = Number(text);
  if (number > MIN_EPOCH_SECONDS) return (number > 1000 * MIN_EPOCH_SECONDS ? number : 1000 * number) - Date.now();
  if (Number.isFinite(number)) return 1000 * number;
  return text.includes(':') ? Date.parse(text) - Date.now() : durationMs(text);
}

/** Of the limits that these headers show to be used up, the one that comes back last. */
export function spentLimitIn(headers: ResponseHeaders = {}): SpentLimit | undefined {
  let longest: SpentLimit | undefined;
  for (const name in headers) {
    if (!REMAINING.test(name)) continue;
    const limit = Number(headers[name.replace('remaining', 'limit')]) || 0;
    const resetMs = delayMs(headers[name.replace('remaining', 'reset')]);
    // Azure gives -1 for a limit that it does not know.
    const remaining = Number(headers[name] || undefined);
    const isSpent = remaining >= 0 && remaining <= limit * SPENT_SHARE;
    if (!isSpent || !(resetMs > (longest?.resetMs ?? 0))) continue;
    const perSecond = limit > 0 && !name.includes('tokens') ? (1000 * limit) / resetMs : undefined;
    longest = { resetMs: Math.ceil(Math.min(resetMs, MAX_RESET_MS)), perSecond };
  }
  return longest;
}

/** How long a provider that has refused a call asks to be left alone. `evidence` is the error as it was sent. */
export function retryAfterMsOf(evidence: string, headers: ResponseHeaders = {}): number | undefined {
  const stated = [
    Number(headers['retry-after-ms'] || undefined),
    delayMs(headers['retry-after']),
    durationMs(STATED_DELAY.exec(evidence)?.[1] ?? ''),
    spentLimitIn(headers)?.resetMs,
  ].find(Number.isFinite);
  return stated === undefined ? undefined : Math.max(0, Math.ceil(stated));
}
