import { outboundDispatcher } from '@brood/service/outbound';
import { type Config, NO_MODEL_ADVICE, type Provider, type ProviderApi } from '@brood/shared';
import { type Dispatcher, request } from 'undici';
import { CHECK_TIMEOUT_MS, type Finding, findingsOf } from './finding.ts';

interface Access {
  baseUrl: string;
  headers(key: string): Record<string, string>;
}

const OPENAI: Access = { baseUrl: 'https://api.openai.com/v1', headers: (key) => ({ authorization: `Bearer ${key}` }) };

const ACCESS: Record<ProviderApi, Access> = {
  'openai-completions': OPENAI,
  'openai-responses': OPENAI,
  'anthropic-messages': {
    baseUrl: 'https://api.anthropic.com/v1',
    headers: (key) => ({ 'x-api-key': key, 'anthropic-version': '2023-06-01' }),
  },
  'google-generative-ai': {
    baseUrl: 'https://generativelanguage.googleapis.com/v1beta',
    headers: (key) => ({ 'x-goog-api-key': key }),
  },
};

export async function checkProviders({ providers }: Config): Promise<Finding[]> {
  if (providers.size === 0) return [findingsOf('providers').fail('there are none', NO_MODEL_ADVICE)];
  const dispatcher = outboundDispatcher();
  const checks = [...providers.values()].map((provider) => checkProvider(provider, dispatcher));
  return Promise.all(checks).finally(() => dispatcher.destroy());
}

/** Asks for the list of models, which costs nothing and needs the key. */
async function checkProvider(
  { id, api, baseUrl, apiKey, headers }: Provider,
  dispatcher: Dispatcher,
): Promise<Finding> {
  const { ok, warn, fail } = findingsOf(`provider ${id}`);
  const url = new URL(baseUrl ?? ACCESS[api].baseUrl);
  url.pathname = `${url.pathname.replace(/\/$/, '')}/models`;
  const status = await request(url, {
    dispatcher,
    headers: { ...(apiKey && ACCESS[api].headers(apiKey)), ...headers },
    signal: AbortSignal.timeout(CHECK_TIMEOUT_MS),
  }).then(
    ({ statusCode, body }) => body.dump().then(() => statusCode),
    // An error's message can repeat a header, and so the key.
    ({ code, name }): string => (typeof code === 'string' ? code : name),
  );

  if (typeof status === 'string') {
    return fail(`cannot reach ${url.host} (${status})`, `Check the network, and models.providers.${id}.baseUrl.`);
  }
  if (status < 300) return ok(`${url.host} answers`);
  // Google answers a wrong key with 400.
  if (status === 401 || (status === 400 && api === 'google-generative-ai')) {
    return fail(
      `${url.host} refuses the key`,
      `Set its key variable, or models.providers.${id}.apiKey, to a valid key.`,
    );
  }
  return warn(
    `${url.host} does not list its models (HTTP ${status}), so the key is not checked`,
    'If runs fail too, check the key, and that baseUrl ends in the version, such as /v1.',
  );
}
