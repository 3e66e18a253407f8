import { own } from '../text.ts';
import type { Agent } from './agents.ts';
import type { Config } from './config.ts';
import { type Price, type ProviderSettings, providerSchema } from './schema.ts';

export type Environment = Record<string, string | undefined>;
export type ProviderApi = NonNullable<ProviderSettings['api']>;

export interface Provider extends ProviderSettings {
  id: string;
  api: ProviderApi;
}

/** A model that can be called. */
export interface Model {
  /** `provider/id`, whatever alias or spelling led to it. */
  ref: string;
  id: string;
  provider: Provider;
  contextWindow: number;
  /** The most that one reply may hold. */
  maxTokens: number;
  /** The most tools that one request may offer, where the provider has a limit. */
  maxTools?: number;
  /** From the configuration; it overrides the price table. */
  cost?: Price;
}

interface KnownProvider {
  api: ProviderApi;
  keyVariables: string[];
  defaultModel: string;
  contextWindow: number;
}

/** Providers that need only their key variable. */
const KNOWN_PROVIDERS: Record<string, KnownProvider> = {
  anthropic: {
    api: 'anthropic-messages',
    keyVariables: ['ANTHROPIC_API_KEY'],
    defaultModel: 'claude-sonnet-5-5',
    contextWindow: 200_000,
  },
  openai: {
    api: 'openai-responses',
    keyVariables: ['OPENAI_API_KEY'],
    defaultModel: 'gpt-6.1-sol',
    contextWindow: 272_000,
  },
  google: {
    api: 'google-generative-ai',
    keyVariables: ['GEMINI_API_KEY', 'GOOGLE_GENERATIVE_AI_API_KEY'],
    defaultModel: 'gemini-3.8-flash',
    contextWindow: 1_000_000,
  },
};

export const isKnownProvider = (id: string): boolean => Object.hasOwn(KNOWN_PROVIDERS, id);

const DEFAULT_CONTEXT_WINDOW = 128_000;
const DEFAULT_MAX_TOKENS = 16_384;

export const NO_MODEL_ADVICE =
  'No model is configured. Set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, or add a provider under models.providers.';

export function resolveProviders(
  configured: Record<string, ProviderSettings>,
  env: Environment,
): Map<string, Provider> {
  const providers = new Map(Object.entries(configured).map(([id, settings]) => [id, { ...settings, id } as Provider]));
  const blank = providerSchema.parse({});
  for (const [id, { api, keyVariables }] of Object.entries(KNOWN_PROVIDERS)) {
    const settings = own(configured, id);
    // The key in the environment is for the provider's own servers, and goes nowhere else unasked.
    const apiKey = settings?.baseUrl ? undefined : keyVariables.map((name) => env[name]).find(Boolean);
    if (settings || apiKey) providers.set(id, { ...blank, api, apiKey, ...settings, id });
  }
  return providers;
}

export function defaultModelOf(providers: ReadonlyMap<string, Provider>): string | undefined {
  for (const { id, models } of providers.values()) {
    const model = models?.[0]?.id ?? own(KNOWN_PROVIDERS, id)?.defaultModel;
    if (model) return `${id}/${model}`;
  }
  return undefined;
}

function modelOn(provider: Provider | undefined, id: string): Model | undefined {
  if (!provider || !id) return undefined;
  const known = provider.baseUrl ? undefined : own(KNOWN_PROVIDERS, provider.id);
  const listed = provider.models?.find((model) => model.id === id);
  if (!listed && provider.models && !known) return undefined;
  const contextWindow = listed?.contextWindow ?? known?.contextWindow ?? DEFAULT_CONTEXT_WINDOW;
  const maxTokens = listed?.maxTokens ?? Math.min(DEFAULT_MAX_TOKENS, Math.ceil(contextWindow / 4));
  return { ref: `${provider.id}/${id}`, id, provider, contextWindow, maxTokens, cost: listed?.cost };
}

/** What an alias stands for; any other name as it is. */
export function withoutAlias(agent: Agent, name: string): string {
  for (const [ref, { alias }] of Object.entries(agent.models)) {
    if (alias?.toLowerCase() === name.toLowerCase()) return ref;
  }
  return name;
}

/** Finds a model by alias, by `provider/id`, or by an id that some provider lists. */
export function findModel({ providers }: Pick<Config, 'providers'>, agent: Agent, name: string): Model | undefined {
  const spelled = withoutAlias(agent, name);
  const [prefix = '', ...rest] = spelled.split('/');
  const lists = (provider: Provider) => provider.models?.some(({ id }) => id === spelled);
  return modelOn(providers.get(prefix), rest.join('/')) ?? modelOn(providers.values().find(lists), spelled);
}
