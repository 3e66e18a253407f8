// The vendors whose APIs Brood knows, and how a provider is recognised as one of them.
import { own } from '../text.ts';
import type { ProviderSettings } from './model-schema.ts';

export type ProviderApi = NonNullable<ProviderSettings['api']>;

export interface Vendor {
  /** The APIs under which it is recognised. The first is its default. */
  apis: ProviderApi[];
  /** Absent where each account has its own. */
  baseUrl?: string;
  /** Matches the origins of its own servers. */
  origin: RegExp;
  /** For each setting, the environment variables that can give it. */
  variables: Partial<Record<'apiKey' | 'baseUrl' | 'region' | 'project', string[]>>;
  /** Beside a key, the variables that make it a provider with no configuration. */
  enabledBy?: string[];
  defaultModel?: string;
  contextWindow?: number;
  /** Its id in the price table. */
  priceList?: string;
  /** People also give its name to a server of their own that runs its models, at no charge. */
  hasOpenModels?: true;
}

/** In the order in which a default model is chosen. */
const TABLE = {
  anthropic: {
    apis: ['anthropic-messages'],
    baseUrl: 'https://api.anthropic.com/v1',
    origin: /^https:\/\/api\.anthropic\.com$/,
    variables: { apiKey: ['ANTHROPIC_API_KEY'] },
    defaultModel: 'claude-sonnet-5-5',
    contextWindow: 200_000,
    priceList: 'anthropic',
  },
  openai: {
    apis: ['openai-responses', 'openai-completions'],
    baseUrl: 'https://api.openai.com/v1',
    origin: /^https:\/\/([\w-]+\.)?api\.openai\.com$/,
    variables: { apiKey: ['OPENAI_API_KEY'] },
    defaultModel: 'gpt-6.1-sol',
    contextWindow: 272_000,
    priceList: 'openai',
  },
  google: {
    apis: ['google-generative-ai'],
    baseUrl: 'https://generativelanguage.googleapis.com/v1beta',
    origin: /^https:\/\/generativelanguage\.googleapis\.com$/,
    variables: { apiKey: ['GEMINI_API_KEY', 'GOOGLE_GENERATIVE_AI_API_KEY'] },
    defaultModel: 'gemini-3.8-flash',
    contextWindow: 1_000_000,
    priceList: 'google',
  },
  openrouter: {
    apis: ['openai-completions'],
    baseUrl: 'https://openrouter.ai/api/v1',
    origin: /^https:\/\/([\w-]+\.)?openrouter\.ai$/,
    variables: { apiKey: ['OPENROUTER_API_KEY'] },
    defaultModel: 'anthropic/claude-sonnet-5.5',
    priceList: 'openrouter',
  },
  xai: {
    apis: ['openai-responses'],
    baseUrl: 'https://api.x.ai/v1',
    origin: /^https:\/\/([\w-]+\.)?api\.x\.ai$/,
    variables: { apiKey: ['XAI_API_KEY'] },
    defaultModel: 'grok-4.5',
    contextWindow: 256_000,
    priceList: 'x-ai',
  },
  deepseek: {
    apis: ['openai-completions'],
    baseUrl: 'https://api.deepseek.com',
    origin: /^https:\/\/api\.deepseek\.com$/,
    variables: { apiKey: ['DEEPSEEK_API_KEY'] },
    defaultModel: 'deepseek-flash',
    contextWindow: 1_000_000,
    priceList: 'deepseek',
    hasOpenModels: true,
  },
  mistral: {
    apis: ['openai-completions'],
    baseUrl: 'https://api.mistral.ai/v1',
    origin: /^https:\/\/(api|codestral)\.mistral\.ai$/,
    variables: { apiKey: ['MISTRAL_API_KEY'] },
    defaultModel: 'mistral-medium-latest',
    priceList: 'mistral',
    hasOpenModels: true,
  },
  groq: {
    apis: ['openai-completions'],
    baseUrl: 'https://api.groq.com/openai/v1',
    origin: /^https:\/\/api\.groq\.com$/,
    variables: { apiKey: ['GROQ_API_KEY'] },
    defaultModel: 'openai/gpt-oss-120b',
    priceList: 'groq',
  },
  'amazon-bedrock': {
    apis: ['bedrock-converse-stream'],
    origin: /^https:\/\/bedrock-runtime\.[\w-]+\.amazonaws\.com$/,
    variables: { apiKey: ['AWS_BEARER_TOKEN_BEDROCK'], region: ['AWS_REGION', 'AWS_DEFAULT_REGION'] },
    defaultModel: 'global.anthropic.claude-sonnet-5-5',
    priceList: 'aws',
  },
  'google-vertex': {
    apis: ['google-vertex'],
    origin: /^https:\/\/([\w-]+-)?aiplatform\.googleapis\.com$/,
    variables: {
      apiKey: ['GOOGLE_VERTEX_API_KEY'],
      project: ['GOOGLE_VERTEX_PROJECT', 'GOOGLE_CLOUD_PROJECT'],
      region: ['GOOGLE_VERTEX_LOCATION', 'GOOGLE_CLOUD_LOCATION'],
    },
    enabledBy: ['GOOGLE_VERTEX_PROJECT'],
    defaultModel: 'gemini-3.8-flash',
    contextWindow: 1_000_000,
    priceList: 'google',
  },
  azure: {
    apis: ['azure-openai-responses'],
    origin: /^https:\/\/[\w-]+\.(openai|services\.ai|cognitiveservices)\.azure\.com$/,
    variables: { apiKey: ['AZURE_OPENAI_API_KEY', 'AZURE_API_KEY'], baseUrl: ['AZURE_OPENAI_ENDPOINT'] },
    enabledBy: ['AZURE_OPENAI_ENDPOINT'],
    priceList: 'azure',
  },
  ollama: {
    // Its imitations of other APIs cut a long conversation without saying so, so its own is used in their place.
    apis: ['ollama', 'openai-completions', 'openai-responses', 'anthropic-messages'],
    baseUrl: 'http://127.0.0.1:11434',
    origin: /:11434$/,
    variables: {},
    // Ollama sets aside memory for the whole window.
    contextWindow: 32_768,
  },
} satisfies Record<string, Vendor>;

export type VendorId = keyof typeof TABLE;
export const VENDORS: Record<VendorId, Vendor> = TABLE;
export const VENDOR_IDS = Object.keys(VENDORS) as VendorId[];

/** Other servers speak these too. Any other API is one vendor's alone. */
const COMMON_APIS = new Set(['openai-completions', 'openai-responses', 'anthropic-messages', 'google-generative-ai']);

export const isKnownProvider = (id: string): id is VendorId => own(VENDORS, id) !== undefined;

/** Whose server a provider is: by its address, else by its id, else by its API. */
export function vendorOf({
  id,
  api,
  baseUrl,
}: {
  id: string;
  api: ProviderApi;
  baseUrl?: string;
}): VendorId | undefined {
  const candidates = VENDOR_IDS.filter((vendor) => VENDORS[vendor].apis.includes(api));
  const origin = baseUrl && URL.parse(baseUrl)?.origin;
  return (
    candidates.find((vendor) => origin && VENDORS[vendor].origin.test(origin)) ??
    candidates.find((vendor) => vendor === id) ??
    (baseUrl && COMMON_APIS.has(api) ? undefined : candidates[0])
  );
}
