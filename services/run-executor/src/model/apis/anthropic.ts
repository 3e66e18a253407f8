import type { Model } from '@brood/shared';
import type { PromptStyle } from '../prompt.ts';
import { type CallSettings, type Client, connectionTo, reasoningOf } from './client.ts';

/** Anthropic refuses a smaller budget. */
const MIN_THINKING_TOKENS = 1024;
const THINKING_SHARES = { minimal: 0, low: 0.1, medium: 0.3, high: 0.6, xhigh: 0.8 };
/** From version 5.1 on, Claude refuses a thinking block if anything before it has changed, unless told to drop it. */
const BINDS_THINKING = /claude-[a-z]+-(5[-.][1-9]\b|[6-9])/;

const SHORT_MARK = { anthropic: { cacheControl: { type: 'ephemeral' } } };
const LONG_MARK = { anthropic: { cacheControl: { type: 'ephemeral', ttl: '1h' } } };

export const claudeStyle = (modelId: string): PromptStyle => ({
  cacheMarks: { short: SHORT_MARK },
  bindsThinking: BINDS_THINKING.test(modelId),
});

/** Claude through the Messages API, which Bedrock and Vertex serve too. They have no fast mode. */
export async function claudeClient(id: string, sdk: Client['sdk']): Promise<Client> {
  const { getAnthropicLanguageModelEntry } = await import('@ai-sdk/anthropic/internal');
  const { support, adaptive } = getAnthropicLanguageModelEntry(id).capabilities.language.reasoning;
  const style = { ...claudeStyle(id), hasFilesInResults: true };

  function think({ thinking: level, maxOutputTokens, omitsBinding }: CallSettings) {
    if (style.bindsThinking) {
      // For changes that the transcript does not show, such as one of tools.
      const blockBinding = omitsBinding ? undefined : { prefixMismatchBehavior: 'drop_block' };
      // Adaptive is these models' default, but Sonnet 5.5 refuses `thinking` with no type.
      const thinking = { type: 'adaptive', display: level && 'summarized', blockBinding };
      return { maxOutputTokens, reasoning: level === 'off' ? 'low' : level, thinking } as const;
    }
    if (!support || !level) return { maxOutputTokens };
    if (adaptive || level === 'off') return { maxOutputTokens, reasoning: reasoningOf(level) };
    if (maxOutputTokens < 2 * MIN_THINKING_TOKENS) return { maxOutputTokens };
    // The SDK adds the budget to the limit, which would let a reply pass what was reserved for it.
    const budgetTokens = Math.max(MIN_THINKING_TOKENS, Math.floor(maxOutputTokens * THINKING_SHARES[level]));
    return { maxOutputTokens: maxOutputTokens - budgetTokens, thinking: { type: 'enabled', budgetTokens } };
  }

  return {
    sdk,
    style,
    hasFastTier: false,
    tune(settings) {
      const { maxOutputTokens, reasoning, thinking } = think(settings);
      const anthropic = { thinking, speed: settings.fast ? 'fast' : undefined };
      return { maxOutputTokens, reasoning, providerOptions: { anthropic } };
    },
  };
}

export async function anthropicClient({ id, provider }: Model): Promise<Client> {
  const { anthropicModelCapabilities, createAnthropic } = await import('@ai-sdk/anthropic');
  const client = await claudeClient(id, createAnthropic(connectionTo(provider, 'anthropic'))(id));
  return {
    ...client,
    // Other models that are served through this API have caches of their own.
    style: id.includes('claude')
      ? { ...client.style, cacheMarks: { short: SHORT_MARK, long: LONG_MARK } }
      : client.style,
    hasFastTier: anthropicModelCapabilities(id)?.endpoints.messages?.providerOptions.speed?.support === true,
  };
}
