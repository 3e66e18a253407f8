import { z } from 'zod';
import { absolutePath, shellCommand } from './fields.ts';

export const projectSchema = z.strictObject({
  path: z.string().min(1),
  description: z.string().max(500).optional(),
  /** A shell command that readies each new worktree, such as `npm ci`. */
  setup: shellCommand.optional(),
  /** A shell command that must succeed before a child is done, such as `npm test`. */
  check: shellCommand.optional(),
});

export type Project = z.infer<typeof projectSchema> & {
  id: string;
  /** For one that was registered by hand: the id of its folder, or of the data folder of the host that has it. */
  folderId?: string;
};

/** In the order of their ids. A configured project hides a registered one of the same id. */
export function allProjects(configured: Record<string, Omit<Project, 'id'>>, registered: Project[]): Project[] {
  return [
    ...Object.entries(configured).map(([id, project]) => ({ id, ...project })),
    ...registered.filter(({ id }) => !Object.hasOwn(configured, id)),
  ].sort((a, b) => (a.id < b.id ? -1 : 1));
}

const gitHostSchema = z.strictObject({
  /** For HTTPS. */
  token: z.string().min(1).optional(),
  username: z.string().min(1).default('x-access-token'),
  /** For ssh: a private key, and the `known_hosts` file that vouches for the host. */
  identityFile: absolutePath.optional(),
  knownHostsFile: absolutePath.optional(),
  allowHttp: z.boolean().default(false),
  /** Lets a person push a child's branch from a clone, with these credentials. */
  allowPush: z.boolean().default(false),
});
export type GitHost = z.infer<typeof gitHostSchema>;

/** By `host` or `host:port`. GitHub needs no entry unless it needs credentials. */
export const gitHostsSchema = z
  .record(
    z.string().regex(/^[a-z0-9.-]+(:\d{1,5})?$/, 'must be a host name in lower case, with a port if it has one'),
    gitHostSchema,
  )
  .default({})
  .transform((hosts) => ({ 'github.com': gitHostSchema.parse({}), ...hosts }) as Record<string, GitHost>);

const HOST_AND_PATH = String.raw`(?<host>[a-z0-9][a-z0-9.-]*(?::\d{1,5})?)/(?<path>\w[\w.~/-]*)`;
const GIT_URLS = [
  new RegExp(`^(?<scheme>https?)://${HOST_AND_PATH}$`, 'i'),
  new RegExp(`^(?<scheme>ssh)://git@${HOST_AND_PATH}$`, 'i'),
  /^git@(?<host>[a-z0-9][a-z0-9.-]*):(?<path>\w[\w.~/-]*)$/i,
];

export interface GitRemote {
  scheme: string;
  host: GitHost;
}

/** How to reach a repository, or why it may not be cloned. */
export function gitRemoteOf(hosts: Record<string, GitHost>, url: string): GitRemote | string {
  const parts = GIT_URLS.map((pattern) => pattern.exec(url)?.groups).find(Boolean);
  if (!parts || parts.path?.split('/').includes('..')) {
    return 'must be https://HOST/PATH or git@HOST:PATH, with no credentials in it; a local repository is registered as a project';
  }
  const [name, scheme] = [parts.host?.toLowerCase() ?? '', parts.scheme?.toLowerCase() ?? 'ssh'];
  const host = Object.hasOwn(hosts, name) ? hosts[name] : undefined;
  if (!host) return `${name} is not one of the hosts in gitHosts (${Object.keys(hosts).join(', ')})`;
  return scheme === 'http' && !host.allowHttp ? `${name} must be reached over https` : { scheme, host };
}
