import type { LanguageModelV4, LanguageModelV4CallOptions, SharedV4ProviderOptions } from '@ai-sdk/provider';
import type { Model, Provider, Thinking } from '@brood/shared';
import type { PromptStyle } from './prompt.ts';
import { createFetch } from './transport.ts';
import type { ModelRequest } from './types.ts';

type Tuning = Pick<LanguageModelV4CallOptions, 'maxOutputTokens' | 'reasoning' | 'providerOptions'>;

/** One model's SDK object, and all that is particular to its API. */
export interface Client {
  sdk: LanguageModelV4;
  style: PromptStyle;
  /** Whether `fast` is passed on to this model. */
  hasFastTier: boolean;
  tune(request: ModelRequest, fast: boolean): Tuning;
}

/** Anthropic refuses a smaller budget. */
const MIN_THINKING_TOKENS = 1024;
const THINKING_SHARES = { minimal: 0, low: 0.1, medium: 0.3, high: 0.6, xhigh: 0.8 };
/** From version 5.1 on, Claude refuses a thinking block if anything before it has changed, unless told to drop it. */
const BINDS_THINKING = /claude-[a-z]+-(5-[1-9]\b|[6-9])/;
/** The levels that OpenAI-compatible servers have in common. */
const COMMON_EFFORTS = {
  off: 'none',
  minimal: 'low',
  low: 'low',
  medium: 'medium',
  high: 'high',
  xhigh: 'high',
} as const;

/** The SDK takes this level to the nearest that the model has. */
const reasoningOf = (thinking?: Thinking): Tuning['reasoning'] => (thinking === 'off' ? 'none' : thinking);

/** The URL and the key are always given, or the SDK would take them from the environment. */
function connectionTo(provider: Provider, defaultUrl: string) {
  return {
    baseURL: provider.baseUrl ?? defaultUrl,
    apiKey: provider.apiKey ?? '',
    headers: provider.headers,
    fetch: createFetch(provider),
  };
}

async function anthropicClient({ id, provider }: Model): Promise<Client> {
  const { createAnthropic } = await import('@ai-sdk/anthropic');
  const { getAnthropicLanguageModelEntry } = await import('@ai-sdk/anthropic/internal');
  const { capabilities, providerOptions } = getAnthropicLanguageModelEntry(id);
  const { support, adaptive } = capabilities.language.reasoning;
  const bindsThinking = BINDS_THINKING.test(id);

  function think({ thinking: level, maxOutputTokens }: ModelRequest) {
    if (bindsThinking) {
      // Volatile context, compaction and forks all change what came before a block.
      const blockBinding = { prefixMismatchBehavior: 'drop_block' };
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
    sdk: createAnthropic(connectionTo(provider, 'https://api.anthropic.com/v1'))(id),
    style: { breakpoint: { anthropic: { cacheControl: { type: 'ephemeral' } } } },
    hasFastTier: providerOptions.language.speed === true,
    tune(request, fast) {
      const { maxOutputTokens, reasoning, thinking } = think(request);
      const anthropic = { thinking, speed: fast ? 'fast' : undefined };
      return { maxOutputTokens, reasoning, providerOptions: { anthropic } };
    },
  };
}

async function openAiClient({ id, provider }: Model): Promise<Client> {
  const { createOpenAI, openaiModelCapabilities } = await import('@ai-sdk/openai');
  const openai = createOpenAI(connectionTo(provider, 'https://api.openai.com/v1'));
  const endpoint = provider.api === 'openai-responses' ? 'responses' : 'chat';
  const known = openaiModelCapabilities(id)?.endpoints[endpoint]?.capabilities;
  const breakpoint: SharedV4ProviderOptions = { openai: { promptCacheBreakpoint: { mode: 'explicit' } } };
  // Reasoning summaries are refused to organisations that OpenAI has not verified.
  const stateless = endpoint === 'responses' ? { store: false, reasoningSummary: null } : {};
  return {
    sdk: endpoint === 'responses' ? openai.responses(id) : openai.chat(id),
    style: known?.promptCache.breakpoints === true ? { breakpoint } : {},
    hasFastTier: known?.serviceTiers.priority !== false,
    tune: ({ maxOutputTokens, thinking }, fast) => ({
      maxOutputTokens,
      reasoning: known?.reasoning.support === false ? undefined : reasoningOf(thinking),
      providerOptions: {
        openai: {
          ...stateless,
          serviceTier: fast ? 'priority' : undefined,
          // The SDK drops the level for a name it does not know, such as an Azure deployment's.
          forceReasoning: !known && thinking && thinking !== 'off' ? true : undefined,
        },
      },
    }),
  };
}

async function googleClient({ id, provider }: Model): Promise<Client> {
  const { createGoogle } = await import('@ai-sdk/google');
  return {
    sdk: createGoogle(connectionTo(provider, 'https://generativelanguage.googleapis.com/v1beta'))(id),
    style: { joinsUserMessages: true, signsEmptyText: true },
    hasFastTier: true,
    tune: ({ maxOutputTokens, thinking }, fast) => ({
      maxOutputTokens,
      reasoning: reasoningOf(thinking),
      providerOptions: fast ? { google: { serviceTier: 'priority' } } : undefined,
    }),
  };
}

async function compatibleClient({ id, provider }: Model, baseUrl: string): Promise<Client> {
  const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible');
  return {
    // Under this name the SDK both stores and replays the thought signatures of Gemini's compatible endpoint.
    sdk: createOpenAICompatible({ ...connectionTo(provider, baseUrl), name: 'google', includeUsage: true })(id),
    style: { joinsUserMessages: true, repliesAfterTools: /stral|mixtral/i.test(id) },
    hasFastTier: true,
    tune: ({ maxOutputTokens, thinking }, fast) => ({
      maxOutputTokens,
      reasoning: thinking && COMMON_EFFORTS[thinking],
      providerOptions: fast ? { google: { service_tier: 'priority' } } : undefined,
    }),
  };
}

function createClient(model: Model): Promise<Client> {
  const { id, api, baseUrl } = model.provider;
  if (api === 'anthropic-messages') return anthropicClient(model);
  if (api === 'google-generative-ai') return googleClient(model);
  if (api === 'openai-responses' || id === 'openai' || !baseUrl) return openAiClient(model);
  // OpenAI's own models want `max_completion_tokens`, which most compatible servers ignore.
  return /(^|\.)(api\.openai|openai\.azure)\.com$/.test(new URL(baseUrl).hostname)
    ? openAiClient(model)
    : compatibleClient(model, baseUrl);
}

/** Model ids come from callers, so their number needs a bound. */
const MAX_CLIENTS_PER_PROVIDER = 256;
const clients = new WeakMap<Provider, Map<string, Promise<Client>>>();

/** An API's SDK is loaded when a model first needs it. */
export function clientFor(model: Model): Promise<Client> {
  let byId = clients.get(model.provider);
  if (!byId || byId.size > MAX_CLIENTS_PER_PROVIDER) {
    byId = new Map();
    clients.set(model.provider, byId);
  }
  let client = byId.get(model.id);
  if (!client) {
    client = createClient(model);
    byId.set(model.id, client);
  }
  return client;
}
