// Each cloud's usual credentials, found by its own library, which also caches and renews them.
import type { Provider } from '@brood/shared';
import { ModelError } from './model-error.ts';

/** Having no credentials is treated as having them rejected. */
const orRejected =
  <T>(provider: Provider, cloud: string, get: () => Promise<T>) =>
  (): Promise<T> =>
    get().catch(({ message }) => {
      throw new ModelError(
        { message: `No ${cloud} credentials: ${message}`, kind: 'key', mayHaveBilled: false },
        provider,
      );
    });

export async function awsCredentials(provider: Provider) {
  const { defaultProvider } = await import('@aws-sdk/credential-provider-node');
  // The files are read again for a new client, so that keys which replace rejected ones are found.
  const credentials = defaultProvider({ ignoreCache: true, parentClientConfig: { region: provider.region } });
  return orRejected(provider, 'AWS', credentials);
}

export async function googleCredentials(provider: Provider) {
  const { GoogleAuth } = await import('google-auth-library');
  const auth = new GoogleAuth({
    projectId: provider.project,
    scopes: 'https://www.googleapis.com/auth/cloud-platform',
  });
  const authClient = await orRejected(provider, 'Google Cloud', () => auth.getClient())();
  return { authClient, signIn: orRejected(provider, 'Google Cloud', () => authClient.getAccessToken()) };
}

/** Nothing for a provider that has a key, which a gateway may take in a header of its own. */
export async function entraTokens(provider: Provider): Promise<(() => Promise<string>) | undefined> {
  if (provider.apiKey || Object.keys(provider.headers ?? {}).some((name) => /key|authorization/i.test(name)))
    return undefined;
  const { DefaultAzureCredential, getBearerTokenProvider } = await import('@azure/identity');
  const tokens = getBearerTokenProvider(new DefaultAzureCredential(), 'https://cognitiveservices.azure.com/.default');
  return orRejected(provider, 'Azure', tokens);
}
