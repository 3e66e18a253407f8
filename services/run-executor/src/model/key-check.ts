// How `brood doctor` tries a provider's credentials at no cost.
import { type Provider, VENDORS, vendorOf } from '@brood/shared';
import { rootOf } from './apis/client.ts';
import { ollamaRootOf } from './apis/ollama.ts';
import { azureRootOf } from './apis/openai.ts';
import { awsCredentials, entraTokens, googleCredentials } from './credentials.ts';

async function keyHeaders(provider: Provider): Promise<Record<string, string | undefined>> {
  const { api, apiKey } = provider;
  if (api === 'anthropic-messages') return { 'x-api-key': apiKey, 'anthropic-version': '2023-06-01' };
  if (api === 'google-generative-ai') return { 'x-goog-api-key': apiKey };
  if (api !== 'azure-openai-responses') return { authorization: apiKey && `Bearer ${apiKey}` };
  const tokens = await entraTokens(provider);
  return tokens ? { authorization: `Bearer ${await tokens()}` } : { 'api-key': apiKey };
}

function addressOf(provider: Provider): URL {
  const vendor = vendorOf(provider);
  const base = provider.baseUrl ?? VENDORS[vendor ?? 'openai'].baseUrl ?? '';
  const at = (address: string) => new URL(address + new URL(base).search);
  const root = rootOf(base);
  if (vendor === 'azure') return at(`${azureRootOf(root)}/models`);
  if (vendor === 'ollama') return at(`${ollamaRootOf(root)}/v1/models`);
  // OpenRouter shows its models to anyone.
  return at(vendor === 'openrouter' ? `${root}/key` : `${root}/models`);
}

/** A GET that needs the key, where the API has one. It rejects if a cloud's credentials cannot be had. */
export async function keyCheckOf(provider: Provider) {
  const { api, apiKey } = provider;
  if (api === 'bedrock-converse-stream' || api === 'google-vertex') {
    if (apiKey) return undefined;
    const signIn =
      api === 'google-vertex' ? (await googleCredentials(provider)).signIn : await awsCredentials(provider);
    await signIn();
    return undefined;
  }
  return { url: addressOf(provider), headers: { ...(await keyHeaders(provider)), ...provider.headers } };
}
