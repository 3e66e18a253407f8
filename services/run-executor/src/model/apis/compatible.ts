// Any server that imitates OpenAI's chat completions.

import type { MetadataExtractor } from '@ai-sdk/openai-compatible';
import type { LanguageModelV4Prompt } from '@ai-sdk/provider';
import type { Model, Thinking } from '@brood/shared';
import { alwaysThinks, type Client, connectionTo } from './client.ts';

/** The levels that these servers have in common. */
const COMMON_EFFORTS = {
  off: 'none',
  minimal: 'low',
  low: 'low',
  medium: 'medium',
  high: 'high',
  xhigh: 'high',
} as const;
/** DeepSeek's and Moonshot's own ids, which a gateway passes on. */
const NEEDS_THINKING = /^(deepseek|kimi)-/;
/** Their chat templates have a switch for thinking, which vLLM, SGLang and llama.cpp pass on. */
const HAS_THINKING_SWITCH = /qwen3|glm|smollm3/i;

export const commonEffortOf = (modelId: string, thinking?: Thinking) =>
  thinking && COMMON_EFFORTS[thinking === 'off' && alwaysThinks(modelId) ? 'low' : thinking];

/** For a server that refuses a reply with no thinking, such as another model's. Some take "" for none. */
export function fillInThinking(prompt: LanguageModelV4Prompt): void {
  for (const message of prompt) {
    if (message.role !== 'assistant' || message.content.some(({ type }) => type === 'reasoning')) continue;
    message.content.unshift({ type: 'reasoning', text: ' ' });
  }
}

/** The server's first chunk shows that it is Ollama, which may have cut the conversation. */
export class OllamaFound extends Error {}

type Chunk = {
  system_fingerprint?: unknown;
  choices?: { delta?: { reasoning?: unknown; reasoning_content?: unknown } }[];
} | null;

/** Servers differ in where they put thinking, and a strict one refuses the others' field. */
const chunkReader = (watchesForOllama: boolean): MetadataExtractor => ({
  extractMetadata: async () => undefined,
  createStreamExtractor() {
    let field = 'none';
    return {
      processChunk(chunk) {
        if (watchesForOllama && (chunk as Chunk)?.system_fingerprint === 'fp_ollama') throw new OllamaFound();
        const delta = (chunk as Chunk)?.choices?.[0]?.delta;
        if (delta?.reasoning_content) field = 'reasoning_content';
        else if (delta?.reasoning) field = 'reasoning';
      },
      buildMetadata: () => ({ thinking: { field } }),
    };
  },
});

/** The SDK sends all thinking back as `reasoning_content`. */
function returnThinkingAsItCame(prompt: LanguageModelV4Prompt): void {
  for (const message of prompt) {
    if (message.role !== 'assistant') continue;
    const thoughts = message.content.filter((part) => part.type === 'reasoning');
    const field = thoughts[0]?.providerOptions?.thinking?.field;
    if (!field) continue;
    message.content = message.content.filter(({ type }) => type !== 'reasoning');
    if (field !== 'reasoning') continue;
    message.providerOptions = { openaiCompatible: { reasoning: thoughts.map(({ text }) => text).join('') } };
  }
}

export async function compatibleClient({ id, provider }: Model, watchesForOllama: boolean): Promise<Client> {
  const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible');
  // Under this name the SDK both stores and replays the thought signatures of Gemini's compatible endpoint.
  const settings = { name: 'google', includeUsage: true, metadataExtractor: chunkReader(watchesForOllama) };
  return {
    sdk: createOpenAICompatible({ ...connectionTo(provider, 'openai'), ...settings })(id),
    style: { joinsUserMessages: true, repliesAfterTools: /stral|mixtral/i.test(id) },
    hasFastTier: true,
    tune: ({ maxOutputTokens, thinking, fast }) => ({
      maxOutputTokens,
      reasoning: commonEffortOf(id, thinking),
      providerOptions: {
        google: {
          service_tier: fast ? 'priority' : undefined,
          chat_template_kwargs:
            thinking === 'off' && HAS_THINKING_SWITCH.test(id) ? { enable_thinking: false } : undefined,
        },
      },
    }),
    adaptPrompt(prompt) {
      if (NEEDS_THINKING.test(id)) fillInThinking(prompt);
      returnThinkingAsItCame(prompt);
    },
    annotate(parts, { providerMetadata: { thinking } = {} }) {
      if (!thinking || thinking.field === 'reasoning_content') return;
      for (const part of parts) if (part.type === 'thinking') part.providerData = { thinking };
    },
  };
}
