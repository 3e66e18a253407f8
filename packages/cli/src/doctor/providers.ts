import { keyCheckOf } from '@brood/run-executor/key-check';
import { outboundDispatcher } from '@brood/service/outbound';
import { type Config, NO_MODEL_ADVICE, type Provider, unlessAborted, vendorOf } from '@brood/shared';
import { type Dispatcher, request } from 'undici';
import { CHECK_TIMEOUT_MS, type Finding, findingsOf } from './finding.ts';

/** A cloud's library tries several sources in turn, some of them programs. */
const SIGN_IN_TIMEOUT_MS = 4 * CHECK_TIMEOUT_MS;

export async function checkProviders({ providers }: Config): Promise<Finding[]> {
  if (providers.size === 0) return [findingsOf('providers').fail('there are none', NO_MODEL_ADVICE)];
  const dispatcher = outboundDispatcher();
  const checks = [...providers.values()].map((provider) => checkProvider(provider, dispatcher));
  return Promise.all(checks).finally(() => dispatcher.destroy());
}

async function checkProvider(provider: Provider, dispatcher: Dispatcher): Promise<Finding> {
  const { id, api, apiKey } = provider;
  const { ok, warn, fail } = findingsOf(`provider ${id}`);
  const check = await unlessAborted(keyCheckOf(provider), AbortSignal.timeout(SIGN_IN_TIMEOUT_MS)).catch(
    (error: Error) => error,
  );
  if (check instanceof Error) return fail(check.message, `Sign in to its cloud, or set models.providers.${id}.apiKey.`);
  if (!check) return ok(`has ${apiKey ? 'a key' : 'credentials'}, which only a model call can check`);
  const { url, headers } = check;
  const status = await request(url, {
    dispatcher,
    headers,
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
  // Google and xAI answer a wrong key with 400.
  if (status === 401 || (status === 400 && (api === 'google-generative-ai' || vendorOf(provider) === 'xai'))) {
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
