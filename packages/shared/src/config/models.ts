import { own } from '../text.ts';
import type { Agent } from './agents.ts';
import { familyOf } from './model-limits.ts';
import { type ModelInput, type Price, type ProviderSettings, providerSchema } from './model-schema.ts';
import { isKnownProvider, type ProviderApi, VENDOR_IDS, VENDORS, type Vendor, vendorOf } from './vendors.ts';

export type Environment = Record<string, string | undefined>;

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
  /** What it can be shown. */
  input: ModelInput[];
  /** From the configuration; it overrides the price table. */
  cost?: Price;
}

const DEFAULT_CONTEXT_WINDOW = 128_000;
/** OpenAI's limit, which Azure, Groq, DeepSeek and others share, and so may any server that stands in front of them. */
const DEFAULT_MAX_TOOLS = 128;

export const NO_MODEL_ADVICE =
  "No model is configured. Set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or another vendor's key, or add a provider under models.providers.";

function withEnvironment(provider: Provider, env: Environment): Provider {
  const vendor = vendorOf(provider);
  if (!vendor) return provider;
  const { variables, origin } = VENDORS[vendor];
  const read = (setting: keyof Vendor['variables']) =>
    provider[setting] ?? variables[setting]?.map((name) => env[name]).find(Boolean);
  // The key in the environment is for the vendor's own servers, and goes nowhere else unasked.
  const takesKey = vendor === provider.id && (!provider.baseUrl || origin.test(new URL(provider.baseUrl).origin));
  const apiKey = takesKey ? read('apiKey') : provider.apiKey;
  return { ...provider, apiKey, baseUrl: read('baseUrl'), region: read('region'), project: read('project') };
}

/** The setting without which a provider cannot be called, if it lacks one. */
export function missingSetting(provider: Provider): string | undefined {
  const { id, api, baseUrl, apiKey, region, project } = provider;
  if (!api) return 'api';
  if (api === 'bedrock-converse-stream' && !region) return 'region';
  if (api === 'google-vertex' && !project && !apiKey) return 'project';
  if (api === 'azure-openai-responses' && !URL.canParse(baseUrl ?? '')) return 'baseUrl';
  return api === 'openai-completions' && !baseUrl && vendorOf(provider) !== id ? 'baseUrl' : undefined;
}

export function resolveProviders(
  configured: Record<string, ProviderSettings>,
  env: Environment,
): Map<string, Provider> {
  const providers = new Map<string, Provider>();
  const resolve = (id: string, settings: ProviderSettings) => {
    const api = settings.api ?? own(VENDORS, id)?.apis[0];
    return withEnvironment({ ...settings, id, api } as Provider, env);
  };
  for (const [id, settings] of Object.entries(configured)) providers.set(id, resolve(id, settings));
  const blank = providerSchema.parse({});
  for (const id of VENDOR_IDS.filter((vendor) => !providers.has(vendor))) {
    const provider = resolve(id, blank);
    const isWanted = provider.apiKey || VENDORS[id].enabledBy?.some((name) => env[name]);
    // Variables that were set for another program must not stop this one.
    if (isWanted && !missingSetting(provider)) providers.set(id, provider);
  }
  return providers;
}

export function defaultModelOf(providers: ReadonlyMap<string, Provider>): string | undefined {
  for (const { id, models } of providers.values()) {
    const model = models?.[0]?.id ?? own(VENDORS, id)?.defaultModel;
    if (model) return `${id}/${model}`;
  }
  return undefined;
}

function defaultWindow(provider: Provider, modelId: string): number {
  const vendor = vendorOf(provider);
  if (vendor === 'ollama') return VENDORS.ollama.contextWindow ?? DEFAULT_CONTEXT_WINDOW;
  // Another server may give a model less than its vendor does.
  if (!vendor || provider.baseUrl) return DEFAULT_CONTEXT_WINDOW;
  return familyOf(modelId).contextWindow ?? VENDORS[vendor].contextWindow ?? DEFAULT_CONTEXT_WINDOW;
}

/** Claude has no limit, unless it is reached through OpenAI's API. */
const defaultMaxTools = ({ api }: Provider, modelId: string) =>
  modelId.includes('claude') && !api.includes('openai') ? undefined : DEFAULT_MAX_TOOLS;

function defaultInput(provider: Provider, modelId: string): ModelInput[] {
  const { reads = [] } = familyOf(modelId);
  // Most servers that imitate OpenAI's chat completions have images, but no documents.
  const takesPdfs =
    provider.api !== 'openai-completions' || ['openai', 'openrouter'].includes(vendorOf(provider) ?? '');
  return ['text', ...reads.filter((kind) => kind !== 'pdf' || takesPdfs)];
}

function describeModel(provider: Provider, id: string): Model | undefined {
  const listed = provider.models?.find((model) => model.id === id);
  if (!listed && provider.models && (provider.baseUrl || !isKnownProvider(provider.id))) return undefined;
  const family = familyOf(id);
  const contextWindow = listed?.contextWindow ?? defaultWindow(provider, id);
  return {
    ref: `${provider.id}/${id}`,
    id,
    provider,
    contextWindow,
    // Many servers refuse a request whose input and limit together pass the window.
    maxTokens: listed?.maxTokens ?? Math.min(family.maxTokens, Math.ceil(contextWindow / 4)),
    maxTools: listed?.maxTools ?? provider.maxTools ?? defaultMaxTools(provider, id),
    input: listed?.input ?? defaultInput(provider, id),
    cost: listed?.cost,
  };
}

/** Model ids come from callers, so their number needs a bound. */
const MAX_CACHED_MODELS = 256;
const cachedModels = new WeakMap<Provider, Map<string, Model | undefined>>();

/** Every spawn and every turn asks several times. */
function modelOn(provider: Provider | undefined, id: string): Model | undefined {
  if (!provider || !id) return undefined;
  const cached = cachedModels.get(provider) ?? new Map<string, Model | undefined>();
  if (cached.size === 0) cachedModels.set(provider, cached);
  if (cached.has(id)) return cached.get(id);
  const model = describeModel(provider, id);
  if (cached.size < MAX_CACHED_MODELS) cached.set(id, model);
  return model;
}

/** What an alias stands for; any other name as it is. */
export function withoutAlias(agent: Agent, name: string): string {
  for (const [ref, { alias }] of Object.entries(agent.models)) {
    if (alias?.toLowerCase() === name.toLowerCase()) return ref;
  }
  return name;
}

/** Finds a model by alias, by `provider/id`, or by an id that some provider lists. */
export function findModel(
  { providers }: { providers: ReadonlyMap<string, Provider> },
  agent: Agent,
  name: string,
): Model | undefined {
  const spelled = withoutAlias(agent, name);
  const [prefix = '', ...rest] = spelled.split('/');
  const lists = (provider: Provider) => provider.models?.some(({ id }) => id === spelled);
  return modelOn(providers.get(prefix), rest.join('/')) ?? modelOn(providers.values().find(lists), spelled);
}
