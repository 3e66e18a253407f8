import { dirname, join, resolve } from 'node:path';
import type { LoadedConfig } from './config-file.ts';

/** Where Docker and Kubernetes mount secrets. */
const SECRET_MOUNT = '/run/secrets';
/** What the clouds' libraries read by themselves. */
const CLOUD_FOLDERS = ['.aws', '.azure', '.config/gcloud'];
const CLOUD_PATH_VARIABLES = [
  'AWS_SHARED_CREDENTIALS_FILE',
  'AWS_WEB_IDENTITY_TOKEN_FILE',
  'AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE',
  'GOOGLE_APPLICATION_CREDENTIALS',
  'AZURE_CLIENT_CERTIFICATE_PATH',
  'AZURE_FEDERATED_TOKEN_FILE',
];
const CLOUD_SECRET_VARIABLES = [
  'AWS_SECRET_ACCESS_KEY',
  'AWS_SESSION_TOKEN',
  'AWS_CONTAINER_AUTHORIZATION_TOKEN',
  'AZURE_CLIENT_SECRET',
  'AZURE_CLIENT_CERTIFICATE_PASSWORD',
];

export function secretPaths({ config, file }: LoadedConfig, dataDir: string, env: NodeJS.ProcessEnv): string[] {
  const workspaces = stringsUnder(config, ['workspace']);
  const dotEnvs = ['.', dirname(file ?? '.'), ...workspaces].map((folder) => join(folder, '.env'));
  const paths = [
    dataDir,
    file,
    ...stringsUnder(config, ['identityFile', 'apiKeyFile']),
    ...dotEnvs,
    SECRET_MOUNT,
    env.REDIS_URL_FILE,
    env.BROOD_DATABASE_URL_FILE,
    env.PGPASSFILE ?? (env.HOME && join(env.HOME, '.pgpass')),
    ...CLOUD_PATH_VARIABLES.map((name) => env[name]),
    ...CLOUD_FOLDERS.map((folder) => env.HOME && join(env.HOME, folder)),
  ];
  return [...new Set(paths.flatMap((path) => (path ? resolve(path) : [])))];
}

export function secretValues({ config }: LoadedConfig, env: NodeJS.ProcessEnv): string[] {
  const configured = stringsUnder(config, ['apiKey', 'secret', 'headers', 'token', 'passphrase']);
  return [...configured, ...CLOUD_SECRET_VARIABLES.flatMap((name) => env[name] || [])];
}

/** A database's URL, and its password as it is written there. */
export function secretsOfUrl(url: string | undefined): string[] {
  const parsed = URL.parse(url ?? '');
  return [url, parsed?.password, parsed?.searchParams.get('password')].flatMap((secret) => secret || []);
}

/** Every string at or below one of the keys, at any depth, so that a new section is covered as soon as it exists. */
function stringsUnder(value: unknown, keys: string[], wanted = false): string[] {
  if (typeof value === 'string') return wanted ? [value] : [];
  if (typeof value !== 'object' || value === null) return [];
  const entries: [string, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  return entries.flatMap(([key, child]) => stringsUnder(child, keys, wanted || keys.includes(key)));
}
