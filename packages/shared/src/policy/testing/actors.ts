// Sessions and principals for tests of policy, made without a store.
import { agentOf, type Config, resolveConfig } from '../../config/index.ts';
import { Change } from '../../lifecycle/change.ts';
import { openSession } from '../../lifecycle/create.ts';
import type { Authority, Principal } from '../../records/authority.ts';
import type { Session } from '../../records/session.ts';
import { type Actor, ADMIN } from '../index.ts';

export const OPERATOR: Principal = { id: 'olga', scopes: ['operator.write'] };
export const GUEST: Principal = { id: 'gus', scopes: ['operator.sessions.write'] };

/** The settings, with the providers `local` (the default) and `remote`, each of which has the model `m`. */
export function configOf(settings: object = {}): Config {
  const provider = { api: 'openai-completions', baseUrl: 'http://127.0.0.1/v1', models: [{ id: 'm' }] };
  const models = { providers: { local: provider, remote: provider } };
  return resolveConfig({ models, ...settings }, { env: {}, baseDir: '/' });
}

export const changeOf = (config: Config): Change => new Change(config, 0, () => crypto.randomUUID());

/** A root session of the agent `main`, unless `fields` say otherwise. */
export function actorOf(
  config: Config,
  fields: Partial<Session> = {},
  authority: Authority = { principal: ADMIN },
): Actor {
  const { agentId = 'main' } = fields;
  const session = openSession(changeOf(config), {
    key: `agent:${agentId}:dashboard:${crypto.randomUUID()}`,
    kind: 'root',
    agentId,
    principalId: authority.principal.id,
    sandboxed: false,
    ...fields,
  });
  return { config, agent: agentOf(config, agentId), session, authority };
}
