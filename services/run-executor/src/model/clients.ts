// Chooses and keeps the client of each model. An API's SDK is loaded when a model first needs it.
import { type Model, type Provider, type VendorId, vendorOf } from '@brood/shared';
import { anthropicClient } from './apis/anthropic.ts';
import { bedrockClient } from './apis/bedrock.ts';
import type { Client } from './apis/client.ts';
import { compatibleClient } from './apis/compatible.ts';
import { googleClient, vertexClient } from './apis/google.ts';
import { deepSeekClient, groqClient, mistralClient, openRouterClient, xaiClient } from './apis/hosted.ts';
import { ollamaClient } from './apis/ollama.ts';
import { azureClient, openAiClient } from './apis/openai.ts';
import { Corrections } from './corrections.ts';

export type KeptClient = Client & { corrections: Corrections; hasReplied?: true };

/** OpenAI's own models want `max_completion_tokens`, which most compatible servers ignore. */
const AZURE_OPENAI_HOST = /\.openai\.azure\.com$/;

function clientByApi(model: Model, watchesForOllama: boolean): Promise<Client> {
  const { api, baseUrl = '' } = model.provider;
  if (api === 'anthropic-messages') return anthropicClient(model);
  if (api === 'google-generative-ai') return googleClient(model);
  const isOpenAi = api === 'openai-responses' || AZURE_OPENAI_HOST.test(URL.parse(baseUrl)?.hostname ?? '');
  return isOpenAi ? openAiClient(model) : compatibleClient(model, watchesForOllama);
}

const BY_VENDOR: Record<VendorId, (model: Model) => Promise<Client | undefined>> = {
  anthropic: anthropicClient,
  openai: openAiClient,
  google: googleClient,
  openrouter: openRouterClient,
  xai: xaiClient,
  deepseek: deepSeekClient,
  mistral: mistralClient,
  groq: groqClient,
  'amazon-bedrock': bedrockClient,
  'google-vertex': vertexClient,
  azure: azureClient,
  ollama: ollamaClient,
};

/** Providers whose replies showed them to be Ollama, though their configuration did not. */
const foundToBeOllama = new WeakSet<Provider>();

export function treatAsOllama(model: Model): void {
  foundToBeOllama.add(model.provider);
  forgetClient(model);
}

async function createClient(model: Model): Promise<KeptClient> {
  const vendor = foundToBeOllama.has(model.provider) ? 'ollama' : vendorOf(model.provider);
  const client = (vendor && (await BY_VENDOR[vendor](model))) ?? (await clientByApi(model, vendor !== 'ollama'));
  return { ...client, corrections: new Corrections() };
}

/** Model ids come from callers, so their number needs a bound. */
const MAX_CLIENTS_PER_PROVIDER = 256;
const clients = new WeakMap<Provider, Map<string, Promise<KeptClient>>>();

/** The next call makes a new client, and so looks for credentials afresh. */
export function forgetClient({ provider, id }: Model): void {
  clients.get(provider)?.delete(id);
}

export function clientFor(model: Model): Promise<KeptClient> {
  let byId = clients.get(model.provider);
  if (!byId || byId.size > MAX_CLIENTS_PER_PROVIDER) {
    byId = new Map();
    clients.set(model.provider, byId);
  }
  let client = byId.get(model.id);
  if (!client) {
    client = createClient(model);
    byId.set(model.id, client);
    client.catch(() => forgetClient(model));
  }
  return client;
}
