import { costOf, type ReplyPart, type Usage } from '@brood/shared';
import type { Finish } from './reply.ts';
import type { Message, ModelRequest, ToolSpec } from './types.ts';

/** The usual rule of thumb for English and code. */
const CHARS_PER_TOKEN = 4;

/** No call comes near this many, so a larger count is a server's fault. */
const MAX_REPORTED_TOKENS = 100_000_000;

const toolChars = new WeakMap<readonly ToolSpec[], number>();

const sum = <T>(items: T[], sizeOf: (item: T) => number) => items.reduce((total, item) => total + sizeOf(item), 0);
const charsOfPart = (part: ReplyPart) =>
  part.type === 'tool-call' ? part.name.length + part.arguments.length : part.text.length;

export function charsOfMessage(message: Message): number {
  if (message.role === 'user') return message.text.length;
  return message.role === 'assistant'
    ? sum(message.parts, charsOfPart)
    : sum(message.results, ({ text }) => text.length);
}

function estimateInputTokens({ system, tools, messages }: Pick<ModelRequest, 'system' | 'tools' | 'messages'>): number {
  const ofTools = toolChars.get(tools) ?? JSON.stringify(tools).length;
  toolChars.set(tools, ofTools);
  return Math.ceil((system.length + ofTools + sum(messages, charsOfMessage)) / CHARS_PER_TOKEN);
}

/** A provider that is short of capacity serves a fast request at its ordinary tier and price, and says so. */
function wasDowngraded({ usage, providerMetadata }: Finish): boolean {
  const tiers = [usage.raw?.speed, ...Object.values(providerMetadata ?? {}).map(({ serviceTier }) => serviceTier)];
  return tiers.some((tier) => tier === 'standard' || tier === 'default');
}

/** OpenRouter says what it charged, which depends on the host that it chose. With a key of one's own, that is its fee alone. */
function chargedFor({ usage: { raw }, providerMetadata }: Finish): number | undefined {
  const cost = providerMetadata?.openrouter && !raw?.is_byok ? raw?.cost : undefined;
  return typeof cost === 'number' && cost > 0 ? cost : undefined;
}

/** Redis adds up only whole numbers, and a negative count would refill a budget. */
const believed = (count = 0) => (count > 0 && count <= MAX_REPORTED_TOKENS ? Math.ceil(count) : 0);

/** Counts that a server leaves out, or gives as zero or as nonsense, are estimated, so that budgets still hold. */
export async function usageOf(
  request: ModelRequest,
  parts: ReplyPart[],
  finish: Finish | undefined,
  fast: boolean,
): Promise<Usage> {
  const { inputTokens, outputTokens } = finish?.usage ?? {};
  const input = believed(inputTokens?.total) || estimateInputTokens(request);
  const cacheRead = Math.min(believed(inputTokens?.cacheRead), input);
  const cacheWrite = Math.min(believed(inputTokens?.cacheWrite), input - cacheRead);
  const byLifetime = finish?.usage.raw?.cache_creation as { ephemeral_1h_input_tokens?: number } | undefined;
  const longCacheWrite = Math.min(believed(byLifetime?.ephemeral_1h_input_tokens), cacheWrite);
  const output = believed(outputTokens?.total) || Math.ceil(sum(parts, charsOfPart) / CHARS_PER_TOKEN);
  const charged = finish && !request.model.cost ? chargedFor(finish) : undefined;
  const wasFast = fast && !(finish && wasDowngraded(finish));
  const usd =
    charged ?? (await costOf(request.model, { input, output, cacheRead, cacheWrite, longCacheWrite }, wasFast));
  return { inputTokens: input, outputTokens: output, cachedInputTokens: cacheRead, totalTokens: input + output, usd };
}
