import { hash } from 'node:crypto';
import type { Model } from '@brood/shared';
import { entraTokens } from '../credentials.ts';
import { type Client, connectionTo, reasoningOf } from './client.ts';

async function gptClient(id: string, sdk: Client['sdk'], endpoint: 'responses' | 'chat'): Promise<Client> {
  const { openaiModelCapabilities } = await import('@ai-sdk/openai');
  const known = openaiModelCapabilities(id)?.endpoints[endpoint]?.capabilities;
  const short = { openai: { promptCacheBreakpoint: { mode: 'explicit' } } };
  // Reasoning summaries are refused to organisations that OpenAI has not verified.
  const stateless = endpoint === 'responses' ? { store: false, reasoningSummary: null } : {};
  return {
    sdk,
    style: {
      cacheMarks: known?.promptCache.breakpoints === true ? { short } : undefined,
      hasFilesInResults: endpoint === 'responses',
    },
    hasFastTier: known?.serviceTiers.priority !== false,
    tune: ({ maxOutputTokens, thinking, fast }, cacheKey) => ({
      maxOutputTokens,
      reasoning: known?.reasoning.support === false ? undefined : reasoningOf(thinking),
      providerOptions: {
        openai: {
          ...stateless,
          // It leads requests to the machine that has their prefix.
          promptCacheKey: known && cacheKey ? hash('sha256', cacheKey, 'base64url') : undefined,
          serviceTier: fast ? 'priority' : undefined,
          // The SDK drops the level for a name it does not know, such as an Azure deployment's.
          forceReasoning: !known && thinking && thinking !== 'off' ? true : undefined,
        },
      },
    }),
  };
}

export async function openAiClient({ id, provider }: Model): Promise<Client> {
  const { createOpenAI } = await import('@ai-sdk/openai');
  const openai = createOpenAI(connectionTo(provider, 'openai'));
  return provider.api === 'openai-responses'
    ? gptClient(id, openai.responses(id), 'responses')
    : gptClient(id, openai.chat(id), 'chat');
}

/** Azure's portal shows a resource's address with no path. */
export const azureRootOf = (root: string): string => root.replace(/^(\w+:\/\/[^/]+)(\/openai)?$/, '$1/openai/v1');

/** A model's id is the name of its deployment. */
export async function azureClient({ id, provider }: Model): Promise<Client> {
  const { createAzure } = await import('@ai-sdk/azure');
  const connection = connectionTo(provider, 'azure');
  const tokenProvider = await entraTokens(provider);
  const azure = createAzure({ ...connection, baseURL: azureRootOf(connection.baseURL), tokenProvider });
  return { ...(await gptClient(id, azure.responses(id), 'responses')), style: {}, signIn: tokenProvider };
}
