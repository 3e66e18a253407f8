import type { Model } from '@brood/shared';
import { awsCredentials } from '../credentials.ts';
import { claudeClient } from './anthropic.ts';
import { type Client, connectionTo, reasoningOf } from './client.ts';

/** Claude is called in Anthropic's own format, which has all its thinking controls; any other model through Converse. */
export async function bedrockClient({ id, provider }: Model): Promise<Client> {
  const connection = connectionTo(provider, 'amazon-bedrock');
  const signIn = provider.apiKey ? undefined : await awsCredentials(provider);
  const settings = {
    ...connection,
    baseURL: connection.baseURL || undefined,
    region: provider.region,
    credentialProvider: signIn,
  };
  if (id.includes('anthropic.')) {
    const { createAmazonBedrockAnthropic } = await import('@ai-sdk/amazon-bedrock/anthropic');
    const client = await claudeClient(id, createAmazonBedrockAnthropic(settings)(id));
    return { ...client, signIn, needsWholeRequest: signIn !== undefined };
  }
  const { createAmazonBedrock } = await import('@ai-sdk/amazon-bedrock');
  return {
    sdk: createAmazonBedrock(settings)(id),
    // Of the other models, Llama and Mistral refuse text beside tool results.
    style: { repliesAfterTools: /llama|stral/.test(id) },
    hasFastTier: false,
    tune: ({ maxOutputTokens, thinking }) => ({ maxOutputTokens, reasoning: reasoningOf(thinking) }),
    signIn,
    // The SDK leaves the calls and results out of a request that has no tools.
    needsWholeRequest: true,
  };
}
