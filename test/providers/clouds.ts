// Cloud credentials for a test. Every source that a library may try is a local file or the test's own server.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished, vi } from 'vitest';

export const TOKEN = 'short-lived-token';
export const AWS_KEY_ID = 'AKIDSTANDIN';

/** What a server that plays a token endpoint answers, in Google's fields and in Azure's. */
export const tokenAnswer = () => ({
  access_token: TOKEN,
  token_type: 'Bearer',
  expires_in: 3600,
  expires_on: String(Math.floor(Date.now() / 1000) + 3600),
});

/** Returns the variables that it sets. */
export function useCloudCredentials(tokenUrl) {
  const folder = mkdtempSync(join(tmpdir(), 'brood-cloud-'));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true });
  });
  const file = (name, content) => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
  for (const name of Object.keys(process.env)) {
    if (/^(AWS|GOOGLE|GCLOUD|AZURE|IDENTITY|MSI|IMDS)_|_proxy$/i.test(name)) vi.stubEnv(name, undefined);
  }
  const google = {
    type: 'external_account',
    audience: '//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/pool/providers/provider',
    subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
    token_url: tokenUrl,
    credential_source: { file: file('subject', 'subject') },
  };
  const variables = {
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: file('config', ''),
    AWS_SHARED_CREDENTIALS_FILE: file('credentials', awsProfile(AWS_KEY_ID)),
    METADATA_SERVER_DETECTION: 'none',
    GOOGLE_APPLICATION_CREDENTIALS: file('google.json', JSON.stringify(google)),
    AZURE_TOKEN_CREDENTIALS: 'ManagedIdentityCredential',
    IDENTITY_ENDPOINT: tokenUrl,
    IDENTITY_HEADER: 'header',
  };
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  return variables;
}

export const awsProfile = (keyId) =>
  `[default]\naws_access_key_id = ${keyId}\naws_secret_access_key = secret\naws_session_token = ${TOKEN}\n`;
