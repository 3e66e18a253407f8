// Vendors whose API is OpenAI's with changes of their own, which their SDKs know.
import type { Model } from '@brood/shared';
import { claudeStyle } from './anthropic.ts';
import { alwaysThinks, type CallSettings, type Client, connectionTo, reasoningOf } from './client.ts';
import { fillInThinking } from './compatible.ts';

const tune = ({ maxOutputTokens, thinking }: CallSettings) => ({ maxOutputTokens, reasoning: reasoningOf(thinking) });

export async function groqClient({ id, provider }: Model): Promise<Client> {
  const { createGroq } = await import('@ai-sdk/groq');
  const isQwen3 = id.includes('qwen3');
  return {
    sdk: createGroq(connectionTo(provider, 'groq'))(id),
    style: { joinsUserMessages: true },
    hasFastTier: false,
    // Only gpt-oss has levels. Qwen can turn thinking off, and writes it into its answer unless asked not to.
    tune: ({ maxOutputTokens, thinking }) => ({
      maxOutputTokens,
      reasoning: alwaysThinks(id) ? reasoningOf(thinking) : undefined,
      providerOptions: isQwen3
        ? { groq: { reasoningFormat: 'parsed', reasoningEffort: thinking === 'off' ? 'none' : undefined } }
        : undefined,
    }),
  };
}

export async function mistralClient({ id, provider }: Model): Promise<Client> {
  const { createMistral } = await import('@ai-sdk/mistral');
  const sdk = createMistral(connectionTo(provider, 'mistral'))(id);
  return { sdk, style: { joinsUserMessages: true, repliesAfterTools: true }, hasFastTier: false, tune };
}

export async function deepSeekClient({ id, provider }: Model): Promise<Client> {
  const { createDeepSeek } = await import('@ai-sdk/deepseek');
  const sdk = createDeepSeek(connectionTo(provider, 'deepseek'))(id);
  return {
    sdk,
    style: { joinsUserMessages: true },
    hasFastTier: false,
    // For older models the SDK leaves out the thinking before the last user message.
    needsWholeRequest: true,
    tune,
    adaptPrompt: fillInThinking,
  };
}

export async function xaiClient({ id, provider }: Model): Promise<Client> {
  const { createXai } = await import('@ai-sdk/xai');
  return {
    sdk: createXai(connectionTo(provider, 'xai'))(id),
    style: {},
    hasFastTier: true,
    tune: (settings) => ({
      ...tune(settings),
      providerOptions: { xai: { store: false, serviceTier: settings.fast ? 'priority' : undefined } },
    }),
  };
}

export async function openRouterClient({ id, provider }: Model): Promise<Client> {
  const { createOpenRouter } = await import('@openrouter/ai-sdk-provider');
  return {
    sdk: createOpenRouter({ ...connectionTo(provider, 'openrouter'), compatibility: 'strict' }).chat(id),
    style: id.includes('anthropic/')
      ? claudeStyle(id)
      : { joinsUserMessages: true, repliesAfterTools: /stral|mixtral/i.test(id) },
    hasFastTier: true,
    // The SDK leaves out thinking that an earlier message has too.
    needsWholeRequest: true,
    // OpenRouter takes an effort to the nearest that the model has.
    tune: ({ maxOutputTokens, thinking, fast }) => ({
      maxOutputTokens,
      providerOptions: {
        openrouter: {
          reasoning: thinking && { effort: reasoningOf(thinking) },
          service_tier: fast ? 'priority' : undefined,
        },
      },
    }),
  };
}
