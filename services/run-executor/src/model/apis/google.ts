import type { Model } from '@brood/shared';
import { googleCredentials } from '../credentials.ts';
import { claudeClient } from './anthropic.ts';
import { type Client, connectionTo, reasoningOf } from './client.ts';

const geminiClient = (sdk: Client['sdk'], priority: Record<string, string>): Client => ({
  sdk,
  style: { joinsUserMessages: true, signsEmptyText: true },
  hasFastTier: true,
  tune: ({ maxOutputTokens, thinking, fast }) => ({
    maxOutputTokens,
    reasoning: reasoningOf(thinking),
    providerOptions: fast ? { google: priority } : undefined,
  }),
});

export async function googleClient({ id, provider }: Model): Promise<Client> {
  const { createGoogle } = await import('@ai-sdk/google');
  return geminiClient(createGoogle(connectionTo(provider, 'google'))(id), { serviceTier: 'priority' });
}

/** Gemini or Claude. Only Gemini can be called with an API key, and then with no project. */
export async function vertexClient({ id, provider }: Model): Promise<Client> {
  const { project, region: location = 'global' } = provider;
  const { baseURL: root, apiKey, ...connection } = connectionTo(provider, 'google-vertex');
  const isClaude = id.startsWith('claude');
  const auth = apiKey && !isClaude ? undefined : await googleCredentials(provider);
  const place = auth ? `/projects/${project}/locations/${location}` : '';
  const publisher = isClaude ? 'anthropic/models' : 'google';
  const baseURL = root ? `${root}${place}/publishers/${publisher}` : undefined;
  const settings = { ...connection, baseURL, project, location, googleAuthOptions: { authClient: auth?.authClient } };
  const signIn = auth?.signIn;
  if (isClaude) {
    const { createGoogleVertexAnthropic } = await import('@ai-sdk/google-vertex/anthropic');
    return { ...(await claudeClient(id, createGoogleVertexAnthropic(settings)(id))), signIn };
  }
  const { createGoogleVertex } = await import('@ai-sdk/google-vertex');
  return {
    ...geminiClient(createGoogleVertex({ ...settings, apiKey })(id), { sharedRequestType: 'priority' }),
    signIn,
  };
}
