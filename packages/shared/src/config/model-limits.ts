// What a model takes, where the configuration does not say. Servers and clouds add prefixes and suffixes to a model's id.

interface Family {
  id: RegExp;
  /** The longest reply to ask for. Budgets reserve it for each call, so it may be less than the model allows. */
  maxTokens: number;
  contextWindow?: number;
  /** Beside text. */
  reads?: ('image' | 'pdf')[];
}

/** What Anthropic advises for its highest efforts. Each family that is given it takes at least as much. */
const THINKING_MAX_TOKENS = 64_000;

const BOTH: Family['reads'] = ['image', 'pdf'];

/** The first that matches applies. */
const FAMILIES: Family[] = [
  { id: /claude-3/, maxTokens: 8192, contextWindow: 200_000, reads: BOTH },
  { id: /claude-opus-4(?![-.][5-9])/, maxTokens: 32_000, contextWindow: 200_000, reads: BOTH },
  { id: /claude-/, maxTokens: THINKING_MAX_TOKENS, contextWindow: 200_000, reads: BOTH },
  { id: /gpt-4o|gpt-[\d.]+-chat/, maxTokens: 16_384, contextWindow: 128_000, reads: BOTH },
  { id: /gpt-4\.1/, maxTokens: 32_000, reads: BOTH },
  { id: /gpt-[5-9]/, maxTokens: THINKING_MAX_TOKENS, contextWindow: 272_000, reads: BOTH },
  { id: /(^|\/)o[134]\b/, maxTokens: THINKING_MAX_TOKENS, contextWindow: 200_000 },
  { id: /gemini-(1\.|2\.0)/, maxTokens: 8192, reads: BOTH },
  { id: /gemini-/, maxTokens: THINKING_MAX_TOKENS, reads: BOTH },
  { id: /deepseek-(v[4-9]|flash)/, maxTokens: THINKING_MAX_TOKENS },
  { id: /grok-[4-9]\.\d/, maxTokens: 30_000, reads: ['image'] },
  { id: /llama-4-|amazon\.nova-(lite|pro)/, maxTokens: 8192, reads: ['image'] },
  { id: /amazon\.nova-micro/, maxTokens: 8192 },
  { id: /pixtral|mistral-medium|qwen.*-?vl/i, maxTokens: 32_000, reads: ['image'] },
];

/** It leaves room to think. A server that refuses so much is asked for less. */
const OTHER: Omit<Family, 'id'> = { maxTokens: 32_000 };

export const familyOf = (modelId: string): Omit<Family, 'id'> => FAMILIES.find(({ id }) => id.test(modelId)) ?? OTHER;
