// No table knows every server. When one refuses a setting that Brood chose, the call is made again with the nearest other.
import type { Thinking } from '@brood/shared';
import type { CallSettings } from './apis/client.ts';
import type { ModelError } from './model-error.ts';

const OUTPUT_LIMITS = [16_384, 8192, 4096];
const NAMES_OUTPUT_LIMIT = /max(imum)?[_ ]?(completion|output|new)?[_ ]?tokens|in the completion/i;
const NAMES_THINKING_LEVEL =
  /reasoning[_. ]?effort|effort level|thinking[_ ]?level|does not support (thinking|reasoning)|reasoning is mandatory|chat_template_kwargs/i;
/** Every model with levels has `low` or `high`. One with neither is left to its default. */
const NEARER_LEVEL: Partial<Record<Thinking, Thinking>> = { off: 'low', minimal: 'low', medium: 'high', xhigh: 'high' };

/** The settings to try next, if the error says that one of these is at fault. */
export function corrected(settings: CallSettings, error: ModelError): CallSettings | undefined {
  const { kind, message, mayHaveBilled } = error;
  if (mayHaveBilled || (kind !== 'permanent' && kind !== 'context-overflow')) return undefined;
  const { thinking, maxOutputTokens, omitsBinding, omitsTtl } = settings;
  if (!omitsTtl && /\bttl\b/.test(message)) return { ...settings, omitsTtl: true };
  if (!omitsBinding && message.includes('block_binding: Extra inputs')) return { ...settings, omitsBinding: true };
  if (thinking && NAMES_THINKING_LEVEL.test(message)) return { ...settings, thinking: NEARER_LEVEL[thinking] };
  // Where input and limit together are too long, compaction is better than a reply with little room.
  const limits = kind === 'permanent' ? OUTPUT_LIMITS : OUTPUT_LIMITS.slice(0, 1);
  const lower = limits.find((limit) => limit < maxOutputTokens);
  return lower && NAMES_OUTPUT_LIMIT.test(message) ? { ...settings, maxOutputTokens: lower } : undefined;
}

/** What one model has accepted in place of what it refused, so that it is not asked for that again. */
export class Corrections {
  #maxOutputTokens = Number.POSITIVE_INFINITY;
  #omitsBinding?: boolean;
  #omitsTtl?: boolean;
  readonly #levels = new Map<Thinking | undefined, Thinking | undefined>();

  apply({ maxOutputTokens, thinking, fast }: CallSettings): CallSettings {
    let level = thinking;
    while (this.#levels.has(level)) level = this.#levels.get(level);
    return {
      maxOutputTokens: Math.min(maxOutputTokens, this.#maxOutputTokens),
      thinking: level,
      omitsBinding: this.#omitsBinding,
      omitsTtl: this.#omitsTtl,
      fast,
    };
  }

  /** For each step of a series that ended in a reply. */
  remember(refused: CallSettings, next: CallSettings): void {
    if (next.maxOutputTokens < refused.maxOutputTokens)
      this.#maxOutputTokens = Math.min(this.#maxOutputTokens, next.maxOutputTokens);
    if (next.thinking !== refused.thinking) this.#levels.set(refused.thinking, next.thinking);
    this.#omitsBinding ||= next.omitsBinding;
    this.#omitsTtl ||= next.omitsTtl;
  }
}
